"""Rules that have been uploaded to a station. It keeps them beside its store, and offers them with the shipped ones."""

from pathlib import Path

from soilfuse_daemon.core.names import file_name
from soilfuse_daemon.plans.rule_file import read_rule_file, shipped_rules
from soilfuse_daemon.store.sharing import make_folder
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing

RULES = "rules"


def own_rules(state: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted((state / RULES).glob("*.toml"))}


def rule_to_read(state: Path, name: str) -> str:
    """What `read_rule_file` takes for a rule that the station offers. No other file can be named."""
    if name in shipped_rules():
        return name
    if name not in own_rules(state):
        raise InputError(f'The station has no rule "{name}". Upload its file.')
    return str(own_rules(state)[name])


def keep_rule(state: Path, file: Path) -> str:
    """Returns its name. It replaces any of that name, once it has been read without fault."""
    read_rule_file(str(file))
    path = state / RULES / f"{file_name(file.stem)}.toml"
    make_folder(path.parent)
    with replacing(path) as temporary:
        temporary.write_bytes(file.read_bytes())
    return path.name
