"""demo."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

if TYPE_CHECKING:
    from soilfuse_daemon.core.config import Mqtt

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
    broker_from: Annotated[
        Path | None, Option(help="Use the broker of this station.toml, with its login and TLS.")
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
    sheet: o.Sheet = None,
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

    mqtt = _broker(broker, broker_from)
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
            library = o.spectra(visnir, visnir_unit, xrf, beam, id_columns, sheet=sheet).open().whole()
            values = read_lab(lab, sheet=sheet, id_column=id_columns, joins=library.ids) if lab else None
        played = (
            programme.split_programme(library, values) if values else programme.library_programme(library, model_bytes)
        )
    else:
        if not model:
            print("Calibrating on synthetic soil…", flush=True)
        played = programme.synthetic_programme(model_bytes)
    service.log_to_stderr()
    with nullcontext(str(state)) if state else tempfile.TemporaryDirectory(prefix="soilfuse-demo-") as folder:
        chosen = DemoOptions(
            Path(folder),
            mode,
            samples,
            mqtt,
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


def _broker(address: str | None, config_path: Path | None) -> Mqtt | None:
    """Only the broker is taken from a configuration, so the demo cannot reach its instruments."""
    from soilfuse_daemon.core.config import Mqtt, load_config

    if address and config_path:
        raise InputError("Give --broker or --broker-from, and not both.")
    if config_path:
        if mqtt := load_config(config_path).mqtt:
            return mqtt
        raise InputError(f"{config_path} names no broker. Add its [mqtt] section.")
    if not address:
        return None
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f'--broker is "{address}". Give HOST:PORT, such as 127.0.0.1:1883.')
    return Mqtt(host=host.strip("[]"), port=int(port))
