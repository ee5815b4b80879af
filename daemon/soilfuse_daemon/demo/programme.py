"""What the demo plays: a model, and the soils that go under the emulated instruments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_daemon.core.config import JAVADI_BEAMS, Procedure
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.emulators import synthetic
from soilfuse_drivers.emulators.bench import Bench, Specimen, library_specimen
from soilfuse_drivers.scans import Array, Beam, Scan, VisNirScan, XrfScan

_POSITIONS = Procedure().positions
_CHECK_ERRORS = 3
_CHECK_CANDIDATES = 20
_SYNTHETIC_LIBRARY, _SYNTHETIC_PLAYED = 150, 100


@dataclass(frozen=True)
class CheckSoil:
    """`values` has each attribute's value and tolerance."""

    specimen: Specimen
    values: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, specimen: Specimen, values: Mapping[str, float | None], model: Model) -> CheckSoil:
        """Of the values, those that the model has been scored on."""
        scores = model.info.scores
        known = {name: value for name, value in values.items() if value is not None and name in scores}
        return cls(specimen, {name: (value, _CHECK_ERRORS * scores[name].rmse) for name, value in known.items()})


@dataclass(frozen=True)
class Programme:
    """`beams` have their time at each position. `range_nm` is None if there is no vis-NIR to play."""

    model_bytes: bytes
    ids: Sequence[str]
    specimens: Sequence[Specimen]
    beams: Sequence[Beam]
    range_nm: tuple[float, float] | None
    highest_kev: float
    is_synthetic: bool
    description: str
    check_soil: CheckSoil
    lab_table: str = ""  # for practising `calibrate` on the synthetic soils

    @cached_property
    def model(self) -> Model:
        return Model(self.model_bytes, "The model")

    def bench(self, clock: Clock, visnir_noise: bool | None, seed: int) -> Bench:
        """By default only synthetic soil gets vis-NIR noise: a real library's spectra already hold theirs."""
        return Bench(
            clock,
            visnir_noise=self.is_synthetic if visnir_noise is None else visnir_noise,
            range_nm=self.range_nm or (350, 2500),
            highest_kev=self.highest_kev,
            seed=seed,
            filters=tuple(dict.fromkeys(beam.filter for beam in self.beams)),
        )


def synthetic_library(count: int, seed: int, beams: Sequence[Beam] | None = None) -> tuple[Library, Lab]:
    """Synthetic soils with the noise of full scans, and lab values with a lab's error."""
    rng, soils = np.random.default_rng(seed), synthetic.random_soils(count, seed)
    totals = beams or [replace(each.beam(), duration_s=each.seconds * _POSITIONS) for each in JAVADI_BEAMS]
    wavelengths, energies = np.arange(400.0, 2401.0, 5.0), 0.02 * np.arange(2048)
    layout = Layout.of(wavelengths, [energies] * len(totals), totals)
    preparer, rows = Preparer(layout), []
    for soil in soils:
        reflectance = soil.reflectance(wavelengths) + rng.normal(0, 2e-4, len(wavelengths))
        scans: list[Scan] = [VisNirScan(reflectance[None], wavelengths)]
        for beam in totals:
            counts = rng.poisson(soil.rates(beam, energies) * beam.duration_s)
            scans.append(XrfScan(counts, 0, energies[1], beam.duration_s, None, beam.voltage_kv, beam.current_ua))
        rows.append(preparer.pool([preparer.reduce(ReferencedScan(scan)) for scan in scans]).row)
    ids = [f"synthetic-{seed}-{number}" for number in range(1, count + 1)]
    library = Library(
        "the synthetic library",
        ids,
        layout,
        np.array(rows),
        np.full((count, len(totals)), np.nan),
        Provenance(synthetic=True),
    )
    return library, Lab(
        ids,
        list(synthetic.UNITS),
        list(synthetic.UNITS.values()),
        np.array([s.lab_values(rng) for s in soils]),
        None,
        [],
    )


def synthetic_programme(model_bytes: bytes | None = None) -> Programme:
    data = model_bytes or _calibrated(*synthetic_library(_SYNTHETIC_LIBRARY, seed=1))
    model = Model(data, "The model")
    layout, middling = model.layout, synthetic.SyntheticSoil(np.full(synthetic.TRAITS, 0.5))
    beams = [replace(beam, duration_s=np.ceil(beam.duration_s / _POSITIONS).item()) for beam in layout.beams if beam]
    soils, rng = synthetic.random_soils(_SYNTHETIC_PLAYED, seed=2), np.random.default_rng(2)
    specimens = [soil.specimen() for soil in soils]
    ids = [f"synthetic-{number}" for number in range(1, len(specimens) + 1)]
    rows = [
        ["id", *(f"{name} ({unit})" if unit else name for name, unit in synthetic.UNITS.items())],
        *([sample, *(f"{value:.4g}" for value in soil.lab_values(rng))] for sample, soil in zip(ids, soils)),
    ]
    range_nm = (layout.wavelengths_nm[0], layout.wavelengths_nm[-1]) if layout.wavelengths_nm else None
    return Programme(
        data,
        ids,
        specimens,
        beams * (None not in layout.beams),
        range_nm,
        41.0,
        True,
        "The soil is SYNTHETIC: its numbers describe no real field.",
        CheckSoil.of(middling.specimen(), dict(zip(synthetic.UNITS, middling.attributes().tolist())), model),
        "".join(",".join(row) + "\n" for row in rows),
    )


def split_programme(library: Library, lab: Lab) -> Programme:
    """Calibrates on two thirds of the samples, and plays every third."""
    played = library.ids[2::3] or library.ids
    training = library.rows([sample for number, sample in enumerate(library.ids) if number % 3 != 2])
    programme = library_programme(library.rows(played), _calibrated(training, lab))
    return replace(programme, description=f"Calibrated on {len(training.ids)} samples. {programme.description}")


def library_programme(library: Library, model_bytes: bytes) -> Programme:
    model = Model(model_bytes, "The model")
    on_the_model = library.onto(model.layout)  # refuses spectra that do not cover the model
    layout = library.layout
    xrf = layout.parts("xrf") if "xrf" in model.layout.sensors else []
    beams: list[Beam] = []
    for known, seconds, (columns, axis) in zip(model.layout.beams, model.info.library_seconds, xrf):
        beam = known or _plausible_beam(axis, np.nanmean(library.spectra[:, columns], axis=0), seconds, beams)
        beams.append(replace(beam, duration_s=min(np.ceil(beam.duration_s / _POSITIONS).item(), 900)))
    wavelengths = np.array(layout.wavelengths_nm)
    specimens = [
        library_specimen(
            wavelengths,
            row[: len(wavelengths)],
            [(beam, axis, row[columns]) for beam, (columns, axis) in zip(beams, xrf)],
        )
        for row in (np.nan_to_num(row) for row in library.spectra)
    ]
    # A table has no certified soil, so the check soil is one that the model accepts, with the values that it gives.
    predictions = model.predict(on_the_model.spectra[:_CHECK_CANDIDATES], library_field=Predictor(model).any_field)
    checked = next((row for row, each in enumerate(predictions) if each.quality != "rejected"), 0)
    has_visnir = "visnir" in layout.sensors and "visnir" in model.layout.sensors
    return Programme(
        model_bytes,
        library.ids,
        specimens,
        beams,
        (layout.wavelengths_nm[0], layout.wavelengths_nm[-1]) if has_visnir else None,
        max((axis[-1] for _, axis in xrf), default=0.0),
        False,
        f"Playing {len(library.ids)} samples from {library.name}.",
        CheckSoil.of(specimens[checked], predictions[checked].values, model),
    )


def _plausible_beam(energies: Array, rates: Array, seconds: float, others: Sequence[Beam]) -> Beam:
    """For a table that states none. The emulator plays it whatever the voltage, which need only fit the spectrum."""
    end_kev = energies[np.searchsorted(np.cumsum(np.maximum(rates, 0)), 0.9995 * rates.sum()).clip(max=len(rates) - 1)]
    kv = float(np.clip(5 * np.ceil(end_kev / 5), 10, 50))
    return Beam(kv, 20.0, seconds, f"table {len(others) + 1}" if any(beam.voltage_kv == kv for beam in others) else "")


def _calibrated(library: Library, lab: Lab) -> bytes:
    from soilfuse_calibration.data.training_set import join
    from soilfuse_calibration.workflow import calibrate

    # The soils that are played come from the library's own fields, and have no true position to show it.
    validate = "cv:1x5" if library.provenance.synthetic else None
    return calibrate(join(library, lab), validate=validate, anywhere=True).model_bytes()
