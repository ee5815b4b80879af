"""What each flag on a result does, and means in words that an operator can act on.

As it is published, a flag is a name, then a colon and the sensor or attribute where there is one.
"""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import Literal, Self

Quality = Literal["ok", "degraded", "rejected"]


class Effect(Enum):
    REJECTS = auto()  # no value is published
    FAILS_SCAN = auto()  # the scan is kept in the store and left out of the prediction, which is degraded
    DEGRADES = auto()
    REMARK = auto()  # it records something that was put right, and leaves the quality as it is


class Flag(StrEnum):
    effect: Effect
    advice: str

    def __new__(cls, name: str, effect: Effect = Effect.DEGRADES, advice: str = "") -> Self:
        flag = str.__new__(cls, name)
        flag._value_, flag.effect, flag.advice = name, effect, advice
        return flag

    UNLIKE_LIBRARY = (
        "unlike_library",
        Effect.REJECTS,
        "This soil has features that the library lacks: it may be wet, or from another field. Dry it, or "
        "choose samples for the lab (`soilfuse select`) and add their values.",
    )
    BEYOND_LIBRARY = (
        "beyond_library",
        Effect.REJECTS,
        "This soil lies beyond the library's range. Choose samples for the lab (`soilfuse select`) and add "
        "their values.",
    )
    UNTESTED_FIELD = (
        "untested_field",
        Effect.REJECTS,
        "This soil is not known to be from one of the library's fields, and the model has shown no skill on new "
        "ones. If it is from one, give its position, or name the library's field (`--library-field`). If not, "
        "choose samples for the lab (`soilfuse select`) and add their values.",
    )
    TOO_NOISY = (
        "too_noisy",
        Effect.REJECTS,
        "The spectrum is too noisy to be judged. Check the lamp and the fibre, or average more frames.",
    )
    MOISTURE_UNKNOWN = (
        "moisture_unknown",
        Effect.REJECTS,
        "With no vis-NIR scan, the model cannot tell whether this soil is dry, as the XRF needs. Scan it with "
        'both, or dry it and set preparation = "dried".',
    )
    COUNT_RATE = (
        "count_rate",
        Effect.REJECTS,
        "The count rate is far from the library's. Check that the cup is full and on the window.",
    )
    UNLIKE_REPLICATES = (
        "unlike_replicates",
        Effect.REJECTS,
        "The table's rows with this id are not alike, so they are not one soil. Correct the ids, or name the right"
        " column (`--id`).",
    )
    NO_SCAN = "no_scan", Effect.REJECTS, "No scan passed its checks. Measure the sample again."
    NO_MODEL = "no_model", Effect.REJECTS, "The scans are stored. With a model, repredict them (`soilfuse repredict`)."
    NOT_PREDICTED = (
        "not_predicted",
        Effect.REJECTS,
        "A stored scan or model could not be read. See the station's log, then repredict (`soilfuse repredict`).",
    )
    VOIDED = "voided", Effect.REJECTS, "The operator voided this measurement."

    SATURATED = "saturated", Effect.FAILS_SCAN, "The detector was saturated. Take a new white reference."
    LOW_SIGNAL = (
        "low_signal",
        Effect.FAILS_SCAN,
        "Too little light came back. Check the lamp, the fibre and that the probe is on the soil.",
    )
    BRIGHTER_THAN_SOIL = (
        "brighter_than_soil",
        Effect.FAILS_SCAN,
        "This is as bright as the white. Take the disc away, or take a new white on the real disc.",
    )
    INSTRUMENT_ALARM = (
        "instrument_alarm",
        Effect.FAILS_SCAN,
        "The instrument reported a fault in this scan. See its own display.",
    )
    NO_LIVE_TIME = "no_live_time", Effect.FAILS_SCAN, "The scan has no live time. Measure again."
    DEAD_TIME = (
        "dead_time",
        Effect.FAILS_SCAN,
        "The detector was overloaded. Lower the tube current or add a filter, and calibrate for that beam.",
    )
    LOW_COUNT_RATE = (
        "low_count_rate",
        Effect.FAILS_SCAN,
        "Almost no X-rays came back. Put the cup on the window, and check that the tube fires.",
    )
    EMPTY_WINDOW = (
        "empty_window",
        Effect.FAILS_SCAN,
        "The spectrum shows none of a soil's lines. Put a filled cup on the window.",
    )
    VOLTAGE_TOO_HIGH = (
        "voltage_too_high",
        Effect.FAILS_SCAN,
        "The tube ran above the voltage that it reported. Restart the XRF and measure again.",
    )
    VOLTAGE_TOO_LOW = (
        "voltage_too_low",
        Effect.FAILS_SCAN,
        "The tube ran below the voltage that it reported. Restart the XRF and measure again.",
    )
    WRONG_BEAM = (
        "wrong_beam",
        Effect.FAILS_SCAN,
        "The scan's voltage, current or filter is not the model's or the procedure's. Measure with their beams, "
        "and turn off any automatic current on the XRF.",
    )
    NOT_COVERED = "not_covered", Effect.FAILS_SCAN, "The scan does not span the model's wavelengths or energies."

    SENSORS_DISAGREE = (
        "sensors_disagree",
        Effect.DEGRADES,
        "The two sensors disagree. Check that both saw the same sample.",
    )
    POSITIONS_DISAGREE = (
        "positions_disagree",
        Effect.DEGRADES,
        "The XRF positions disagree. Check that the same cup stayed on the window, and mix the soil.",
    )
    MISSING = (
        "missing",
        Effect.DEGRADES,
        "This sensor gave no usable scan, so the other answered alone, with wider intervals.",
    )
    MOIST_SOIL = (
        "moist_soil",
        Effect.DEGRADES,
        "The soil is moist, which weakens its X-rays, so the vis-NIR answered alone. Dry it to use both.",
    )
    NEW_FIELD = (
        "new_field",
        Effect.DEGRADES,
        "This soil is not known to be from one of the library's fields, so the intervals are wider. A whole field "
        "may err one way: check it against the lab. If it is from one, give its position, or name the library's "
        "field (`--library-field`).",
    )
    INCOMPLETE = "incomplete", Effect.DEGRADES, "Fewer positions or dishes were usable than the procedure asks for."
    INTERRUPTED = "interrupted", Effect.DEGRADES, "The measurement was cut short. Measure the sample again."
    IMPOSSIBLE = (
        "impossible",
        Effect.DEGRADES,
        "The estimate and its whole interval are impossible, so it is withheld.",
    )
    LOST_IN_NOISE = (
        "lost_in_noise",
        Effect.DEGRADES,
        "The vis-NIR's noise leaves too little skill for this attribute, so it is withheld. Average more frames.",
    )
    REPLICATE_SPREAD = (
        "replicate_spread",
        Effect.DEGRADES,
        "The dishes differ more than usual. Mix the soil, and level its surface.",
    )
    WARM_DETECTOR = "warm_detector", Effect.DEGRADES, "The XRF detector is warm. Let the instrument cool."
    WHITE_DRIFT = (
        "white_drift",
        Effect.DEGRADES,
        "The lamp had drifted much by the next white. Let it warm up, or take whites more often.",
    )
    REFERENCE_DUE = (
        "reference_due",
        Effect.DEGRADES,
        "The white reference was overdue. Take one, and this result will be corrected.",
    )
    REFERENCE_MISSED = (
        "reference_missed",
        Effect.DEGRADES,
        "The white was overdue, and the lamp was off before the next, so its drift is not corrected. Take a white "
        "before you switch off.",
    )
    PREPARATION_MISMATCH = (
        "preparation_mismatch",
        Effect.DEGRADES,
        "The soil is not prepared as the model's library was.",
    )
    INSTRUMENT_MISMATCH = "instrument_mismatch", Effect.DEGRADES, "The model was calibrated on another instrument."
    BLANK_FAILED = (
        "blank_failed",
        Effect.DEGRADES,
        "The blank before or after it showed contamination. Clean or replace the window, and measure again.",
    )
    CHECK_FAILED = (
        "check_failed",
        Effect.DEGRADES,
        "The check soil before or after it was out of tolerance. Find the cause, and measure again.",
    )

    REPLICATE_DROPPED = "replicate_dropped", Effect.REMARK, "An outlying replicate was left out of the mean."
    ENERGY_DRIFT = (
        "energy_drift",
        Effect.REMARK,
        "The energy scale had drifted and was corrected. Run the instrument's energy calibration.",
    )
    NO_SKILL = (
        "no_skill",
        Effect.REMARK,
        "The model could not predict this attribute in validation, so it is withheld.",
    )
    AT_LIMIT = (
        "at_limit",
        Effect.REMARK,
        "The estimate fell just outside what is possible, and is given as the limit.",
    )
    SYNTHETIC = (
        "synthetic",
        Effect.REMARK,
        "The soil or the model is synthetic. These are not measurements of real soil.",
    )
    EMULATED_POSITION = "emulated_position", Effect.REMARK, "The demo made this position up."
    CHECK_OVERDUE = "check_overdue", Effect.REMARK, "A blank or a check soil was due and was skipped."
    CLOCK_UNSURE = (
        "clock_unsure",
        Effect.REMARK,
        "The station's clock could not be trusted, so the time may be wrong.",
    )

    def about(self, subject: str) -> str:
        return f"{self}:{subject}"


def flag_of(published: str) -> Flag:
    return Flag(published.partition(":")[0])


def with_effect(effect: Effect, flags: Iterable[str]) -> list[str]:
    return [flag for flag in flags if flag_of(flag).effect is effect]


def fails(flags: Iterable[str]) -> bool:
    """Whether a scan with these is left out."""
    return bool(with_effect(Effect.FAILS_SCAN, flags))


def advice(published: str) -> str:
    if published == Flag.UNLIKE_LIBRARY.about("xrf"):
        return (
            "The XRF spectrum has features that the library lacks. If most soils do, check the XRF's window. If not, "
            "this soil may be wet, or from another field: choose samples for the lab (`soilfuse select`)."
        )
    return flag_of(published).advice
