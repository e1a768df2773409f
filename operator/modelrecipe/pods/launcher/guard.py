"""Middleware for vLLM, whose own key check leaves /invocations and other routes open."""

import hmac
import os
from typing import Any

OPEN_PATHS = ("/health", "/metrics")


class Guard:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._key = os.environ["VLLM_API_KEY"].encode()

    def _admits(self, scope: dict[str, Any]) -> bool:
        method = scope.get("method")
        if scope["type"] == "lifespan" or method == "OPTIONS":
            return True
        if method in ("GET", "HEAD") and scope["path"].rstrip("/") in OPEN_PATHS:
            return True
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(token, self._key)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if self._admits(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 401, "headers": headers})
            await send({"type": "http.response.body", "body": b'{"error":"Unauthorized"}'})
