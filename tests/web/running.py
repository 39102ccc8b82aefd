"""`gputui serve` as a process, on loopback."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.shared import GPUTUI

TOKEN = "0123456789abcdef"


class Server(NamedTuple):
    url: str
    process: subprocess.Popen

    def get(self, path, **headers):
        """The status and the body."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        try:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def json(self, path, **headers):
        status, body = self.get(path, **headers)
        assert status == 200, body
        return json.loads(body)


@contextmanager
def serving(*words, env=None):
    command = [GPUTUI, "serve", "--port", "0", *map(str, words)]
    env = os.environ | (env or {})
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.stderr.readline()
            url = re.search(r"serving .* at (http://\S+)", said)
            assert url, said
            yield Server(url[1], process)
        finally:
            process.terminate()
