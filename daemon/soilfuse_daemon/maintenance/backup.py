"""One zip file with the store, the models and the configuration, and putting it on a new card."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import get_args

from soilfuse_daemon.core.config import Config, load_config
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.interfaces.web.access import TOKEN_FILE
from soilfuse_daemon.plans.own_rules import RULES, own_rules
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.database import FILE_NAME
from soilfuse_daemon.store.lock import exclusive
from soilfuse_daemon.store.sharing import make_folder, share
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import check_writable, replacing

_CONFIG = "station.toml"


def back_up(config_path: Path, out: Path) -> str:
    count = write_backup(config_path, out, with_secrets=True)
    return f"Wrote {out}, with {count} measurements. It holds the station's passwords and keys, so keep it private."


def write_backup(config_path: Path, out: Path, with_secrets: bool) -> int:
    """Returns how many measurements it has. Safe while the station runs: SQLite copies one moment of the store."""
    config = load_config(config_path)
    if out.suffix.lower() != ".zip":
        raise InputError(f"{out} must end in .zip.")
    check_writable(out)
    with (
        Store(Path(config.state)) as store,
        tempfile.TemporaryDirectory(dir=out.parent) as folder,
        replacing(out) as temporary,
    ):
        copy = Path(folder) / FILE_NAME
        store.copy_to(copy)
        with Store(Path(folder)) as copied:
            count = copied.measurements.count()
        temporary.touch(0o600)  # the configuration may hold a password
        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            files = {_CONFIG: config_path, FILE_NAME: copy, **_models_and_rules(config, Path(config.state))}
            for name, path in (files | _secrets(config) if with_secrets else files).items():
                if path.exists():
                    archive.write(path, name)
    return count


def restore(archive_path: Path, config_path: Path) -> str:
    """Overwrites nothing. An existing configuration is kept, and says where the rest goes."""
    config_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=config_path.parent) as name:
        unpacked = Path(name)
        try:
            with zipfile.ZipFile(archive_path) as archive:
                archive.getinfo(_CONFIG), archive.getinfo(FILE_NAME)
                archive.extractall(unpacked)
        except (zipfile.BadZipFile, KeyError, FileNotFoundError, EOFError, zlib.error) as error:
            raise InputError(f"{archive_path} is not a whole soilfuse backup: {error}.") from error
        with Store(unpacked) as store:
            if problems := store.problems():
                raise InputError(f"The store in {archive_path} is damaged: {problems[0]}")
            store.settings.begin_new_stream()  # messages sent after the backup have used this stream's next numbers
            store.settings.is_surveying = False
            count = store.measurements.count()
        kept = config_path.exists()
        config = load_config(config_path if kept else unpacked / _CONFIG, config_path.parent)
        state = Path(config.state)
        with exclusive(state):
            if any(state.glob(f"{FILE_NAME}*")):
                raise InputError(
                    f"{state} already holds a store, which restoring would replace. Move that folder away first."
                )
            files = {_CONFIG: config_path, **_models_and_rules(config, unpacked), **_secrets(config)}
            for name, path in {**files, FILE_NAME: state / FILE_NAME}.items():
                if (unpacked / name).exists() and not path.exists():
                    make_folder(path.parent)
                    (unpacked / name).chmod(0o640)
                    shutil.move(unpacked / name, path)
                    share(path)
    words = f"Restored {count} measurements to {state}, as a new stream."
    return f"{words} {config_path} was there already, and is kept." if kept else words


def _models_and_rules(config: Config, with_rules: Path) -> dict[str, Path]:
    """Each one's name in a backup, and its place on the station. The rules are those in the given folder."""
    rules = {f"{RULES}/{name}": Path(config.state) / RULES / name for name in own_rules(with_rules)}
    return {f"{mode}.onnx": config.model_path(mode) for mode in get_args(Mode)} | rules


def _secrets(config: Config) -> dict[str, Path]:
    keys = {
        key: Path(name) for key in ("ca_file", "cert_file", "key_file") if (name := getattr(config.mqtt, key, None))
    }
    return keys | {TOKEN_FILE: Path(config.state) / TOKEN_FILE}
