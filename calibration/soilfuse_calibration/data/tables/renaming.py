"""Other names for lab columns, so that two labs' headings for one attribute are read as one."""

from collections.abc import Mapping

from soilfuse_calibration.data.tables.lab_headings import split_unit
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError


class Renaming:
    """From a lab's heading, in any case and with or without its unit, to the attribute's name."""

    def __init__(self, names: Mapping[str, str]) -> None:
        if unnamed := [old for old, new in names.items() if not new.strip()]:
            raise InputError(f'--rename gives "{unnamed[0]}" no new name. Write it as in Ton=Clay.')
        self._names = {split_unit(old)[0].casefold(): split_unit(new)[0] for old, new in names.items()}
        self._unused = {split_unit(old)[0].casefold(): old for old in names}
        self._seen: dict[str, None] = {}

    def of(self, name: str) -> str:
        self._seen[name] = None
        self._unused.pop(name.casefold(), None)
        return self._names.get(name.casefold(), name)

    def check_all_were_used(self) -> None:
        for old in self._unused.values():
            raise InputError(
                f'No lab values are named "{old}", which --rename names. There are {listed(self._seen, 30)}.'
            )
