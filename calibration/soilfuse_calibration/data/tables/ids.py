"""A list of sample ids: the first cell of each line, so the table that `select` writes serves too."""

import csv
from pathlib import Path

from soilfuse_calibration.data.tables.sheet import clean
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import decode, read_bytes


def read_ids(path: Path) -> list[str]:
    lines = decode(read_bytes(path, 20_000_000), path).replace("\t", ",").replace(";", ",").splitlines()
    try:
        ids = [clean(cells)[0] for cells in csv.reader(lines) if cells]
    except csv.Error as error:
        raise InputError(f"{path} is not a list of ids: {error}.") from error
    return [sample for sample in ids if sample and not sample.startswith("#") and sample.casefold() != "id"]
