"""What a user of the model will meet, in words. The report and the terminal's summary both lead with it."""

from soilfuse_calibration.numerics.scores import rpd_class
from soilfuse_calibration.runtime.model_info import Attribute
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.validation.calibration import Calibration
from soilfuse_calibration.validation.method_scores import CHOSEN
from soilfuse_drivers.scans import SENSOR_NAMES

NO_SKILL = "no skill: withheld"
_FEW_SAMPLES = 30


def lead(calibration: Calibration) -> str:
    model = calibration.model
    sensors = " and ".join(SENSOR_NAMES[sensor] for sensor in model.layout.sensors)
    synthetic = "synthetic " if calibration.data.library.provenance.synthetic else ""
    coverage = f" The 90 % intervals covered {100 * calibration.coverage:.0f} %."
    caution = " With so few samples, these scores are rough." if len(calibration.data.ids) < _FEW_SAMPLES else ""
    return (
        f"{len(calibration.data.ids)} {synthetic}samples, {sensors}, recipe {model.regressor_.recipe_.name}. "
        f"Validation: {calibration.validation}. The domain check rejected "
        f"{100 * calibration.rejected_share:.1f} % of held-out samples.{coverage}{caution}{_reach(calibration)}"
        f"{_unknowns(calibration)}"
    )


def _reach(calibration: Calibration) -> str:
    area = calibration.area
    if area is None:
        return ""
    if skilled := area.elsewhere[calibration.model.layout.heads[0]]:
        reach = f" Away from these samples' fields, the model gives {listed(skilled, 30)}, with wider intervals."
    else:
        reach = " The model has shown no skill on new fields, so it rejects soil from outside these samples' own."
    if area.fails_elsewhere:
        unknown = "Soil with no position" if area.circles else "With no positions to go by, all soil"
        reach += f" {unknown} counts as from a new field, unless --library-field names one of {area.describe_fields()}."
    return reach


def _unknowns(calibration: Calibration) -> str:
    words = ""
    if not calibration.new_group_scores:
        words += " The error on a new field is unknown: it takes three fields, told by their positions or by --group."
    if not (calibration.group_scores or calibration.local_scores):
        words += " The verdicts are over all samples, and may be lower within one field, which --group would show."
    return words


def is_withheld(calibration: Calibration, attribute: Attribute) -> bool:
    return calibration.model.layout.heads[0] not in attribute.skilled


def verdict(calibration: Calibration, attribute: Attribute) -> str:
    """Within a field where that is known, since differences between fields make any model look good."""
    if is_withheld(calibration, attribute):
        return NO_SKILL
    if local := calibration.local_scores.get(attribute.name):
        is_better = local.rmse < local.rmse_of_the_mean
        return f"locally {local.rpd_class}" if is_better else "locally no better than the mean"
    own = calibration.scores[CHOSEN].get(attribute.name)
    if own is None:
        return "not validated"
    if own.skill_beyond_group is None or not calibration.group_scores:
        return own.rpd_class
    if own.skill_beyond_group <= 0:
        return "no better than a field's mean"
    return f"{rpd_class(max(1 - own.skill_beyond_group, 1e-12) ** -0.5)} within a field"
