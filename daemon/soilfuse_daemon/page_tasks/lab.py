"""A lab's file: what it holds, and taking it in."""

from dataclasses import replace

import numpy as np

from soilfuse_calibration.data.tables.lab import Lab, read_lab
from soilfuse_daemon.commands.dispatch import Reply
from soilfuse_daemon.interfaces.web.tasks import ReadLab, TakeLab, WithdrawLab
from soilfuse_daemon.lab.depths import checked_depth
from soilfuse_daemon.lab.intake import LabIntake, Stated
from soilfuse_daemon.page_tasks.desk import Desk
from soilfuse_daemon.prediction.resolver import Resolver


def read(task: ReadLab, desk: Desk) -> Reply:
    intake = LabIntake(desk.store, task.job)
    batches, known = _batches(task, desk, intake), intake.known_ids()
    ids = {sample for lab in batches for sample in lab.ids}
    columns = {
        name: {"unit": unit, "median": float(np.nanmedian(values))}
        for lab in batches
        for name, unit, values in zip(lab.attributes, lab.units, lab.values.T)
    }
    words = f"It has {len(ids)} samples, and {len(ids & known)} of them are this job's. Nothing is stored yet."
    return Reply("\n".join([words, *(note for lab in batches for note in lab.notes)]), columns)


def take(task: TakeLab, desk: Desk) -> Reply:
    intake = LabIntake(desk.store, task.job)
    stated = Stated(task.units, task.methods, checked_depth(task.depth) if task.depth else "")
    receipt = intake.take(_batches(task, desk, intake), stated)
    Resolver(desk.store).resolve_all()
    return Reply("\n".join([*receipt.sentences(desk.store), *receipt.notes]))


def withdraw(task: WithdrawLab, desk: Desk) -> Reply:
    return Reply(f"The {LabIntake(desk.store, task.job).withdraw(task.sample)} lab values are withdrawn.")


def _batches(task: ReadLab, desk: Desk, intake: LabIntake) -> list[Lab]:
    sheet, id_column, known = task.sheet or None, task.id_column or None, intake.telling_ids()
    batches = []
    for file in desk.uploaded():
        lab = read_lab(file, task.columns or None, None, sheet, id_column, known)
        # These names are stored, and the upload's folder means nothing to anyone.
        batches.append(replace(lab, batch_names=[name.replace(str(file), file.name) for name in lab.batch_names]))
    return batches
