"""What model.onnx says about itself, in its metadata."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.layout import Layout

FORMAT_VERSION = 2
MOST_MODEL_BYTES = 500_000_000
FORMAT_KEY, INFO_KEY, CHECKSUM_KEY = "soilfuse.format", "soilfuse.info", "soilfuse.sha256"
BLANK_CHECKSUM = b"#" * 64  # stands in the file for its checksum while that is computed

Preparation = Literal["dried", "field-moist", "unstated"]


class Scores(msgspec.Struct, frozen=True, omit_defaults=True):
    samples: int
    rmse: float
    rmse_percent: float | None  # of the lab values' range
    bias: float
    r2: float
    rpd: float
    rpd_class: str
    rpiq: float
    relative_improvement: float | None = None
    skill_beyond_group: float | None = None


class Attribute(msgspec.Struct, frozen=True):
    """`skilled` lists the heads that showed skill. No value outside `lowest` to `highest` is possible."""

    name: str
    unit: str
    method: str
    skilled: tuple[str, ...]
    lowest: float | None
    highest: float | None

    def possible(self, value: float) -> float:
        """The nearest value that is."""
        value = value if self.lowest is None else max(value, self.lowest)
        return value if self.highest is None else min(value, self.highest)


class Check(msgspec.Struct, frozen=True):
    """A column of the graph's `distance` output, which is above 1 when the check fails."""

    head: str
    name: str


MOIST_SOIL = Check("visnir", "moist_soil")  # a model has it if it corrects the vis-NIR for water, and takes XRF


class Provenance(msgspec.Struct, frozen=True):
    """Where a library's spectra came from, as far as is known.

    `lab_marks` has the `lab_mark` of each lab value that the model was fitted to, one after the other.
    """

    preparation: Preparation = "unstated"
    instruments: dict[str, tuple[str, ...]] = {}
    synthetic: bool = False
    lab_marks: bytes = b""

    def mismatches(self, preparation: Preparation, instruments: Mapping[str, Sequence[str]]) -> list[str]:
        """Flags for what is known to differ between this library and other scans."""
        flags: list[str] = []
        if preparation != self.preparation and "unstated" not in (preparation, self.preparation):
            flags.append(Flag.PREPARATION_MISMATCH)
        for sensor, own in self.instruments.items():
            if own and {*instruments.get(sensor, ())} - {"", *own}:
                flags.append(Flag.INSTRUMENT_MISMATCH.about(sensor))
        return flags


def lab_mark(sample: str, value: float) -> bytes:
    """By these a map tells whether a model has seen its bags, and would look better on them than it is."""
    return zlib.crc32(f"{sample.rpartition('/')[2]} {value:.6g}".encode()).to_bytes(4)


class KnownAnswer(msgspec.Struct, frozen=True):
    inputs: dict[str, list[float]]
    outputs: dict[str, list[float]]


class ModelInfo(msgspec.Struct, frozen=True):
    layout: Layout
    attributes: tuple[Attribute, ...]
    checks: tuple[Check, ...]
    library_seconds: tuple[float, ...]
    known_answer: KnownAnswer
    recipe: str
    provenance: Provenance
    validation: str
    scores: dict[str, Scores]
    rejected_share: float
    area: Area | None = None
