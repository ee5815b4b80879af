"""The page's requests, made without a browser."""

import json
import secrets
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from support.processes import wait_for


class PageClient:
    def __init__(self, link):
        self._origin = link.rstrip("/")

    def fetch(self, path, body=None, **query):
        request = Request(f"{self._origin}/{quote(path)}?{urlencode(query)}", body, {"Origin": self._origin})
        with urlopen(request) as response:
            return response.read()

    def lookup(self, name, **query):
        return json.loads(self.fetch(f"lookup/{name}", **query))

    def upload(self, name, content, upload=None):
        upload = upload or secrets.token_hex(8)
        return upload, json.loads(self.fetch("api/upload", content, upload=upload, name=name))

    def task(self, task, *files, **fields):
        """Uploads the files, and waits for the outcome."""
        for file in files:
            fields["upload"], _ = self.upload(file.name, file.read_bytes(), fields.get("upload"))
        ticket = json.loads(self.fetch("api/task", json.dumps({"task": task, **fields}).encode()))["data"]
        return wait_for(lambda: json.loads(self.fetch(f"api/task/{ticket}")), 120)

    def download(self, outcome, out):
        out.write_bytes(self.fetch(f"downloads/{outcome['data']['downloads'][0]}"))
        return out
