"""Requests to the engine in this pod."""

import http.client
import json
import re
import time
from typing import Any

from .config import Fault

REQUEST_SECONDS = 600
SERVER_ERRORS_TOLERATED = 3


class Refused(Fault):
    def __init__(self, path: str, status: int, body: str) -> None:
        super().__init__("WrongAnswer", f"{path} answered {status}: {body[:300]}")
        self.status, self.body = status, body


class Client:
    def __init__(self, port: int, key: str | None) -> None:
        self._port = port
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}

    def text(self, path: str, body: Any = None) -> str:
        """Waits for as long as the engine is silent or busy: a time-out is no wrong answer."""
        errors = 0
        while True:
            connection = http.client.HTTPConnection(
                "127.0.0.1", self._port, timeout=REQUEST_SECONDS
            )
            try:
                method, payload = ("GET", None) if body is None else ("POST", json.dumps(body))
                connection.request(method, path, payload, self._headers)
                response = connection.getresponse()
                status, text = response.status, response.read().decode(errors="replace")
            except (OSError, http.client.HTTPException):
                status, text = 503, ""
            finally:
                connection.close()
            if status == 200:
                return text
            errors += status == 500
            if status not in (408, 429, 500, 503, 504) or errors > SERVER_ERRORS_TOLERATED:
                raise Refused(path, status, text)
            time.sleep(1 if status == 500 else 0.2)

    def json(self, path: str, body: Any = None) -> Any:
        return json.loads(self.text(path, body))

    def counters(self) -> dict[str, float]:
        """Each Prometheus series, summed over its labels."""
        try:
            text = self.text("/metrics")
        except Refused:
            return {}
        totals: dict[str, float] = {}
        for name, value in re.findall(r"^([\w:]+)(?:\{.*\})? (\S+)$", text, re.MULTILINE):
            totals[name] = totals.get(name, 0) + float(value)
        return totals
