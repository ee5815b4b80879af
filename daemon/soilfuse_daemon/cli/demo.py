"""demo."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

app = Typer()


@app.command()
def demo(
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    beam: o.Beams = None,
    lab: Annotated[
        list[Path] | None, Option(help="Calibrate on two thirds of the spectra, and play the other third.")
    ] = None,
    model: Annotated[Path | None, Option(help="Play all the spectra through this model.")] = None,
    mode: o.Mode = "station",
    samples: Annotated[
        int | None, Option(min=1, help="Exit once the store holds this many results and the broker has them.")
    ] = None,
    broker: Annotated[
        str | None, Option(metavar="HOST:PORT", help="By default, the demo starts one on loopback.")
    ] = None,
    state: Annotated[
        Path | None, Option(help="Keep the store here, and carry on from it. By default, a temporary folder.")
    ] = None,
    no_web: Annotated[bool, Option("--no-web", help="Serve no page.")] = False,
    fixed_time: Annotated[bool, Option("--fixed-time", help="Turn early stopping off.")] = False,
    manual: Annotated[
        bool, Option("--manual", help="No scripted operator: you work the page or the terminal.")
    ] = False,
    xrf_driver: Literal["bruker", "amptek", "amptek-serial", "sciaps"] = "bruker",
    visnir_driver: Literal["ocean", "asd"] = "ocean",
    visnir_noise: Annotated[
        bool | None, Option(help="Detector noise. By default, only for synthetic soil.", show_default=False)
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of the emulators' noise.")] = 0,
    ids: o.Ids = None,
) -> None:
    """Run the real daemon and drivers on emulated instruments. With no options, on synthetic soil."""
    import tempfile
    from contextlib import nullcontext

    import msgspec

    from soilfuse_calibration.data.tables.lab import read_lab
    from soilfuse_calibration.runtime.model import Model
    from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES
    from soilfuse_daemon import service
    from soilfuse_daemon.cli.display import result_line
    from soilfuse_daemon.demo import DemoOptions, programme, run_demo
    from soilfuse_drivers.io.text import read_bytes

    host, _, port = (broker or "").rpartition(":")
    if broker and not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f'--broker is "{broker}". Give HOST:PORT, such as 127.0.0.1:1883.')
    if (
        (lab and model)
        or bool(lab) > bool(visnir or xrf)
        or ((visnir or xrf) and not (lab or model))
        or (manual and samples)
    ):
        raise InputError(
            "Give spectra with either --lab or --model, or neither for synthetic soil. --manual takes no --samples."
        )
    model_bytes = read_bytes(model, MOST_MODEL_BYTES) if model else b""
    if model:
        Model(model_bytes, str(model))
    if visnir or xrf:
        with o.id_columns(ids) as id_columns:
            library = o.spectra(visnir, visnir_unit, xrf, beam, id_columns)
            values = read_lab(lab, id_column=id_columns, joins=library.ids) if lab else None
        played = (
            programme.split_programme(library, values) if values else programme.library_programme(library, model_bytes)
        )
    else:
        if not model:
            print("Calibrating on synthetic soil…", flush=True)
        played = programme.synthetic_programme(model_bytes)
    service.log_to_stderr()
    with nullcontext(str(state)) if state else tempfile.TemporaryDirectory(prefix="soilfuse-demo-") as folder:
        address = (host.strip("[]"), int(port)) if broker else None
        chosen = DemoOptions(
            Path(folder),
            mode,
            samples,
            address,
            not no_web,
            fixed_time,
            manual,
            xrf_driver,
            visnir_driver,
            visnir_noise,
            seed,
            keeps_state=state is not None,
        )
        run_demo(
            played,
            chosen,
            lambda text: print(text, flush=True),
            lambda result: print(result_line(msgspec.to_builtins(result)), flush=True),
            service.stop_on_signals(),
        )
