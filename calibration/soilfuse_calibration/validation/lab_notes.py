"""Naming the lab values that a fit left out, so that they can be looked up."""

from collections.abc import Sequence

from soilfuse_calibration.data.training_set import TrainingSet
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.screening.lab_errors import LabErrors


def describe_lab_errors(errors: LabErrors, data: TrainingSet, rows: Sequence[int]) -> list[str]:
    """`rows` gives, for each row that the fit had, its row in `data`."""
    notes = []
    for column, name in enumerate(data.attributes):
        named = [
            f"{data.ids[rows[each.row]]} ({data.samples.targets[rows[each.row], column]:g}, "
            f"where its spectra suggest {each.expected:.3g})"
            for each in errors.values
            if each.attribute == column
        ]
        if named:
            notes.append(
                f"{name} is left out of the fit and the scores for {listed(named, 50)}. "
                "Check the lab's report. If it is right, add --trust-lab."
            )
    for batch in errors.batches:
        reads = (
            f"{data.attributes[batch.attribute]} in {data.batch_names[batch.batch]} reads {abs(batch.shift):.2g} "
            f"{'above' if batch.shift > 0 else 'below'} the other batches, for like spectra."
        )
        ids = listed([data.ids[rows[row]] for row in batch.rows], 5)
        if batch.is_kept:
            notes.append(
                f"{reads} It is kept, since its soils ({ids}) are also unlike the others and may truly differ. "
                "Have the lab repeat a few from each batch."
            )
        else:
            notes.append(
                f"{reads} Its values ({ids}) are left out of the fit and the scores. "
                "Ask the lab whether its method changed. If they are right, add --trust-lab."
            )
    return notes
