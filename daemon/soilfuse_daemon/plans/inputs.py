"""Whether a field's attributes are what a rule takes: in unit, method and depth."""

import re
import unicodedata

from soilfuse_calibration.data.units import conversion_factor, needs_density
from soilfuse_daemon.fields.attribute import AttributeModel
from soilfuse_daemon.lab.depths import checked_depth
from soilfuse_daemon.lab.methods import same_method
from soilfuse_daemon.plans.rule import Rule
from soilfuse_daemon.plans.rule_file import Input
from soilfuse_drivers.errors import InputError

_OXIDE = re.compile(r"P2O5|K2O|MgO|CaO|SO3", re.IGNORECASE)
_ELEMENTS = ("p", "k", "mg", "ca", "s")
_OF_THE_SOIL = "ph"  # which some labs write as a unit


def checked_factor(rule: Rule, name: str, model: AttributeModel) -> float:
    """What turns the attribute's values into the unit of the rule's input of this name."""
    wanted = rule.inputs[name]
    if _oxide(f"{_nutrient(rule, name)} {wanted.unit}") != _oxide(f"{model.name} {model.unit}"):
        raise InputError(
            f"{rule.name} takes {_nutrient(rule, name)}, and the job has {model.name}: "
            "one is the element and the other its oxide. "
            "Convert the lab's values (P₂O₅ is 2.29 × P, and K₂O is 1.20 × K), or write the rule for them."
        )
    factor = _unit_factor(rule, name, wanted, model)
    _check_method(rule, wanted, model)
    _check_depth(rule, wanted, model)
    return factor


def _nutrient(rule: Rule, name: str) -> str:
    """What the rule's writer meant: the input's name if that is chemical, and otherwise the attribute in the file."""
    written = rule.file.inputs[name]
    is_chemical = _oxide(name) or name.casefold() in _ELEMENTS
    return name if is_chemical or isinstance(written, str) else written.attribute or name


def _oxide(text: str) -> bool:
    return bool(_OXIDE.search(unicodedata.normalize("NFKC", text)))


def _unit_factor(rule: Rule, name: str, wanted: Input, model: AttributeModel) -> float:
    unit, wanted_unit = ("" if each.casefold() in (_OF_THE_SOIL, "-") else each for each in (model.unit, wanted.unit))
    if factor := conversion_factor(unit, wanted_unit, rule.density):
        return factor
    takes = f"{rule.name} takes {name} {f'in {wanted_unit}' if wanted_unit else 'with no unit'}"
    if not unit:
        advice = (
            f"Take the lab's file in again, and state the unit that the lab gave (`--unit {model.name}=UNIT`)."
            if model.bags
            else f'Calibrate its model again, with the heading "{model.name} (UNIT)".'
        )
        raise InputError(f"{takes}, and the job's {model.name} has no unit. {advice}")
    if needs_density(unit, wanted_unit):
        raise InputError(
            f"{takes}, and the job's {model.name} is in {unit}. Between weight and volume of soil lies its density: "
            "give it in kg/dm³ (`--set density=VALUE`)."
        )
    raise InputError(
        f"{takes}, and the job's {model.name} is in {unit}, which cannot be converted. If that is wrong, take the "
        f"lab's file in again with the right one (`--unit {model.name}=UNIT`). Otherwise write the rule for {unit}."
    )


def _check_method(rule: Rule, wanted: Input, model: AttributeModel) -> None:
    methods = [wanted.method] if isinstance(wanted.method, str) else list(wanted.method)
    stated = model.lab.method if model.lab and model.bags else ""
    if any(methods) and not any(same_method(stated, method) for method in methods):
        option = f'--method "{model.name}={methods[0]}"'
        raise InputError(_mismatch(rule, model, f"by the method {methods[0]}", stated, option))


def _check_depth(rule: Rule, wanted: Input, model: AttributeModel) -> None:
    stated = model.lab.depth if model.lab and model.bags else ""
    if wanted.depth is not None and stated != (depth := checked_depth(str(wanted.depth))):
        raise InputError(_mismatch(rule, model, f"from {depth}", stated, f"--depth {depth.removesuffix(' cm')}"))


def _mismatch(rule: Rule, model: AttributeModel, needs: str, stated: str, option: str) -> str:
    takes = f"{rule.name} takes {model.name} {needs}"
    if stated:
        return f"{takes}, and the lab's is stated as {stated}. Choose a rule that is meant for that."
    if model.bags is None:
        return (
            f"{takes}, which a model's values do not state. Send bags, and state it with the lab's file (`{option}`)."
        )
    return (
        f"{takes}, and not all of the lab's values say so. "
        f"If they are, take each file in again and say so (`{option}`)."
    )
