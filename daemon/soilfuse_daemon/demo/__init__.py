"""The demo: the real daemon and the real drivers, attached to emulators on loopback."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.app import running
from soilfuse_daemon.core import config
from soilfuse_daemon.core.messages import Mode, Result
from soilfuse_daemon.demo.broker import loopback_broker, subscriber
from soilfuse_daemon.demo.field_lab import finish_the_field
from soilfuse_daemon.demo.folder import STATION, claim
from soilfuse_daemon.demo.operator import Operator, SampleLoader
from soilfuse_daemon.demo.programme import Programme
from soilfuse_daemon.service import supervise
from soilfuse_drivers.emulators.catalogue import VISNIR_EMULATORS, XRF_EMULATORS
from soilfuse_drivers.emulators.clocks import FastClock, SteppedClock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from soilfuse_drivers.errors import InputError


@dataclass(frozen=True)
class DemoOptions:
    state: Path
    mode: Mode = "station"
    samples: int | None = None
    broker: config.Mqtt | None = None
    web: bool = True
    fixed_time: bool = False
    manual: bool = False
    xrf_driver: str = "bruker"
    visnir_driver: str = "ocean"
    visnir_noise: bool | None = None
    seed: int = 0
    keeps_state: bool = True


def run_demo(
    programme: Programme,
    options: DemoOptions,
    say: Callable[[str], None],
    show: Callable[[Result], None],
    stop: threading.Event,
) -> None:
    """No instrument's address can be given, so the scripted operator can reach only emulators."""
    if options.mode == "moving" and programme.range_nm is None:
        raise InputError("Moving mode needs vis-NIR spectra. Give --visnir.")
    memory = claim(options.state, programme)
    is_moving, hurried = options.mode == "moving", options.samples is not None
    clock = FastClock(40 if hurried else 10) if is_moving else SteppedClock(0.0002 if hurried else 0.03)
    bench = programme.bench(clock, options.visnir_noise, options.seed)
    with ExitStack() as stack:
        xrf = stack.enter_context(closing(XRF_EMULATORS[options.xrf_driver](bench))) if programme.beams else None
        visnir = (
            stack.enter_context(closing(VISNIR_EMULATORS[options.visnir_driver](bench))) if programme.range_nm else None
        )
        gnss = stack.enter_context(closing(GnssEmulator(clock, Vehicle(antenna_ahead_m=2.0)))) if is_moving else None
        mqtt = options.broker or stack.enter_context(loopback_broker())
        host, port = mqtt.address
        preparation = programme.model.info.provenance.preparation
        beams = tuple(
            config.BeamSetting(kv=b.voltage_kv, ua=b.current_ua, seconds=b.duration_s, filter=b.filter)
            for b in programme.beams
        )
        settings = config.Config(
            station=STATION,
            state=str(options.state),
            xrf=xrf.settings if xrf else None,
            visnir=visnir.settings if visnir else None,
            gnss=gnss.settings if gnss else None,
            procedure=config.Procedure(beams=beams, fixed_time=options.fixed_time, preparation=preparation),
            checks=config.CheckSettings(blank_every=0, soil_every=0, soil=programme.check_soil.values),
            survey=config.SurveySettings(preparation=preparation),
            mqtt=mqtt,
            web=config.Web(enabled=options.web, port=memory.free_port()),
        )
        shown = stack.enter_context(subscriber(mqtt, f"soilfuse/{STATION}/result", show))
        flags = [Flag.SYNTHETIC] if programme.is_synthetic else []
        if is_moving:
            flags.append(Flag.EMULATED_POSITION)
        station = stack.enter_context(running(settings, clock, flags))
        say(f"{programme.description} The instruments are emulators.")
        say(f"Results arrive below over MQTT, from {host}:{port} on soilfuse/{STATION}/result.")
        if (in_use := station.models["station"].model_id) != programme.model.id:
            say(f"The model is {in_use}, which was uploaded earlier.")
        if station.page_link:
            memory.port = urlsplit(station.page_link).port or 0
            memory.save(options.state)
            say(f"The operator's page: {station.page_link}")
        operator = Operator(station, SampleLoader(station, programme, bench, gnss), options.samples, shown, stop)
        if not options.manual:
            station.workers.repeat("operator", operator.drive if is_moving else operator.measure)
        supervise(station, stop)
        if operator.failure:
            raise operator.failure
    if is_moving and programme.is_synthetic:
        for line in finish_the_field(options.state, options.keeps_state):
            say(line)
