"""Who may use the page: anyone on this computer, or elsewhere whoever has its token. Never another web site."""

import hmac
import ipaddress
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from soilfuse_daemon.core.config import Web
from soilfuse_daemon.store.sharing import make_folder, share

TOKEN_FILE = "web-token"


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def token_for(settings: Web, state: Path) -> str | None:
    """Made once and kept, so that a printed link survives reboots. Delete its file to make another."""
    if is_loopback(settings.host):
        return None
    path = state / TOKEN_FILE
    if not (path.exists() and len(path.read_text().strip()) >= 16):
        make_folder(state)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640), "w") as file:
            file.write(secrets.token_urlsafe(18))
            file.flush()
            os.fsync(file.fileno())
        share(path)
    return path.read_text().strip()


def link(host: str, port: int, token: str | None) -> str:
    """A station that listens on every address is named as multicast DNS names it."""
    name = (
        f"{socket.gethostname().partition('.')[0]}.local"
        if (address := _address(host)) and address.is_unspecified
        else host
    )
    return f"http://{f'[{name}]' if ':' in name else name}:{port}/{f'?token={token}' * bool(token)}"


def refusal(host: str, origin: str | None, changes: bool, token: str | None, offered: str) -> str | None:
    """Why a request is refused. A strange Host is a site that has pointed its own name at this computer."""
    name = ""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
    own = socket.gethostname().lower().partition(".")[0]
    if not (is_loopback(name) or (token and (_address(name) or name in (own, f"{own}.local")))):
        return "This station does not answer to that name. Ask whoever set the station up for its link."
    if origin != f"http://{host}" and (origin or changes):
        return "Only the station's own page may do that."
    if token and not hmac.compare_digest(offered.encode(), token.encode()):
        return "This page needs its token. Ask whoever set the station up for its link."
    return None


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None
