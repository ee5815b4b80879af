"""40,000 synthetic spectra through each command that streams, beside pandas and chemotools. And an idle folder."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import measured_command, row, seconds
from benchmarks.peers import Peers
from soilfuse_calibration import join, read_lab, read_library
from soilfuse_daemon.acquisition.folders.listing import FolderListing
from support.synthetic import write_tables

SOILS, COPIES = 1000, 40


def repeated(path):
    """The table's rows over and over, under new ids."""
    heading, *rows = path.read_text().splitlines()
    with (large := path.with_stem(f"large-{path.stem}")).open("w") as file:
        print(heading, file=file)
        file.writelines(f"{copy}-{each}\n" for copy in range(COPIES) for each in rows)
    return large


def tables(folder):
    """With one beam, as the peers' pipelines take."""
    (_, visnir, _, _, _, xrf), lab = write_tables(folder, SOILS)
    library = read_library(visnir, xrf)
    peers, model = Peers(join(library.rows(library.ids[:100]), read_lab(lab))), folder / "model.onnx"
    (few := folder / "few.csv").write_text("\n".join([*lab.read_text().splitlines()[:101], ""]))
    measured_command("calibrate", "--visnir", visnir, "--xrf", xrf, "--lab", few, "--out", model)
    paths = [repeated(visnir), repeated(xrf)]
    spectra = ("--visnir", paths[0], "--xrf", paths[1])
    row(f"{SOILS * COPIES} spectra of {library.layout.width} values", "seconds", "peak MB")
    row("predict", *measured_command("predict", model, *spectra, "--out", folder / "p.csv"))
    row("score", *measured_command("score", model, *spectra, "--lab", repeated(lab), "--out", folder / "s.csv"))
    row("select", *measured_command("select", *spectra))
    row("lines", *measured_command("lines", *spectra[2:], "--out", folder / "l.csv"))
    for name, work in (("a pipeline a model", peers.pipeline_a_model), ("shared", peers.shared_preprocessing)):

        def with_pandas(work=work):
            rows = pd.concat([pd.read_csv(path, index_col=0) for path in paths], axis=1)
            pd.DataFrame(work(np.ascontiguousarray(rows)), rows.index).to_csv(folder / "theirs.csv")

        row(f"pandas and chemotools, {name}", seconds(with_pandas), "")


def idle_folder(folder, count=20_000, looks=210):
    """A station looks once a second."""
    for number in range(count):
        (folder / f"{number}.pdz").touch()
    listing = FolderListing(folder)
    listing.settled(0, 0)
    for path in listing.settled(0, 0):
        listing.mark_handled(path)
    start = time.process_time()
    for _ in range(looks):
        listing.settled(0, 0)
    row(f"% of a core, for an idle folder of {count} files", 100 * (time.process_time() - start) / looks)


if __name__ == "__main__":
    for measure in (idle_folder, tables):
        with tempfile.TemporaryDirectory() as name:
            measure(Path(name))
