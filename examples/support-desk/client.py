"""Requests to one of the guard's listeners, under one token."""

import json
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any

Reply = dict[str, Any]
#: The guard is on this machine, so no proxy is used.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Client:
    url: str
    token: str

    def send(self, path: str, body: object = None) -> Reply:
        """Posts the body, or else gets. A refusal is a reply; a request that the guard rejects raises."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        try:
            with DIRECT.open(urllib.request.Request(self.url + path, data, headers), timeout=60) as response:
                reply: Reply = json.load(response)
        except urllib.error.HTTPError as error:
            reply = json.load(error)
        if "error" in reply:
            raise OSError(reply["message"])
        return reply
