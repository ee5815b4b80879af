"""Maps, exports and repredictions for the page. Each runs the command line in its own process.

That keeps one implementation of each, and keeps scipy and matplotlib out of the station's memory.
"""

import secrets
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal, get_args

import msgspec

from soilfuse_daemon.core.messages import Mode, Response
from soilfuse_daemon.core.names import file_name
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.prediction.reprediction import ADD_YES

DOWNLOADS = "downloads"
_KEPT_DOWNLOADS = 12
_LONGEST_S = 3600
_one_at_a_time = threading.Lock()


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    what: Literal["map", "export", "select", "repredict"]
    format: Literal["png", "csv", "geojson", "gpkg", "zip"] = "csv"
    attribute: str = ""  # for a map; empty for spectral zones
    yes: bool = False  # for repredict: although results would lose values

    def run(self, station: StationPort) -> Response:
        if not _one_at_a_time.acquire(blocking=False):
            return Response(status="refused", message="Another file is being made. Wait for it.")
        try:
            return self._run(station)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            return Response(status="failed", message=f"It could not be made: {error}.")
        finally:
            _one_at_a_time.release()

    def _run(self, station: StationPort) -> Response:
        job, folder = station.store.settings.job, station.store.folder / DOWNLOADS
        if self.what == "repredict":
            used = {mode: station.status.models.path_in_use(mode) for mode in get_args(Mode)}
            runs = [
                [f"--model={path}", f"--mode={mode}", *(["--yes"] if self.yes else [])]
                for mode, path in used.items()
                if path and station.store.measurements.has(job, mode)
            ]
            responses = [self._command(station, options) for options in runs]
            if not responses:
                return Response(status="refused", message="That needs a model, and scans in this job.")
            message = " ".join(each.message for each in responses)
            status = next((each for each in responses if each.status != "ok"), responses[0]).status
            return Response(status=status, message=message.replace(ADD_YES, ""), data={"needs_yes": ADD_YES in message})
        topic = {"map": self.attribute or "zones", "export": "results", "select": "waypoints"}[self.what]
        out = _new_download_folder(folder) / f"{file_name(job)}-{file_name(topic)}.{self.format}"
        options = [f"--out={out}"]
        if self.what == "map":
            options.append(f"--attribute={self.attribute}" if self.attribute else "--zones=4")
        response = self._command(station, options)
        response.message = response.message.replace(str(out), out.name)
        response.data = {"folder": out.parent.name, "file": out.name} if out.exists() else None
        return response

    def _command(self, station: StationPort, options: list[str]) -> Response:
        command = [
            sys.executable,
            "-m",
            "soilfuse_daemon",
            self.what,
            f"--state={station.store.folder}",
            f"--job={station.store.settings.job}",
            *options,
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_LONGEST_S, stdin=subprocess.DEVNULL)
        if done.returncode:
            return Response(status="refused" if done.returncode == 2 else "failed", message=done.stderr.strip()[-600:])
        return Response(status="ok", message=done.stdout.strip().partition("\n")[0])


def _new_download_folder(downloads: Path) -> Path:
    """Each file has its own, so that its link gives that file while another phone makes the next."""
    (folder := downloads / secrets.token_hex(4)).mkdir(parents=True)
    others = sorted((each for each in downloads.iterdir() if each != folder), key=lambda each: each.stat().st_mtime_ns)
    for old in others[: 1 - _KEPT_DOWNLOADS]:
        (shutil.rmtree if old.is_dir() else Path.unlink)(old)
    return folder
