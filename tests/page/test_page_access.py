"""Who may use the page."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from soilfuse_daemon.core.config import Web
from soilfuse_daemon.interfaces.web.access import refusal, token_for
from support.processes import soilfuse
from support.station import Lab


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path, None, "asd", web={"port": 0}) as lab:
        yield lab.start()


def fetch(link, method, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(link).port)
    connection.request(method, path, b'{"name": "changed"}' if method == "POST" else None, headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


def test_another_site_can_neither_read_nor_drive_it(lab):
    link = lab.station.page_link
    assert "frame-ancestors 'none'" in fetch(link, "GET", "/").headers["Content-Security-Policy"]
    for headers in (
        {},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ):
        assert fetch(link, "POST", "/api/command/job", **headers).status == 403
    assert (fetch(link, "GET", "/lookup/jobs", Host="other.example").status, lab.station.store.settings.job) == (
        403,
        "default",
    )
    assert json.loads(fetch(link, "POST", "/api/command/job", Origin=link.rstrip("/")).content)["status"] == "ok"


def test_beyond_loopback_it_needs_a_token_that_survives_a_restart(lab, monkeypatch):
    lab.settings["web"]["host"] = "0.0.0.0"
    printed = soilfuse(
        "link", "--config", lab.write_config(), "--host", "10.42.0.1", "--out", lab.folder / "qr.png"
    ).stdout
    token = token_for(Web(host="0.0.0.0"), lab.state)
    assert "█" in printed and printed.endswith(f"http://10.42.0.1:0/?token={token}\n")
    assert refusal("10.42.0.1:8750", None, False, token, token) is None
    # The test itself listens only on loopback.
    lab.settings["web"]["host"] = "127.0.0.1"
    monkeypatch.setattr(
        "soilfuse_daemon.interfaces.web.server.token_for", lambda settings, state: token_for(Web(host="0.0.0.0"), state)
    )
    link = lab.start().station.page_link
    assert link.endswith(token)
    assert [fetch(link, "GET", path).status for path in ("/", "/lookup/jobs", "/?token=wrong")] == [403] * 3
    cookie = fetch(link, "GET", f"/?token={token}").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert fetch(link, "GET", "/lookup/jobs", Cookie=cookie.partition(";")[0]).status == 200
