"""Stands between the operator and the API server: sees each write, and spoils some."""

import asyncio
import json
from contextlib import suppress

import aiohttp
from aiohttp import web

EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}


class Proxy:
    def __init__(self, kube, dice, on_write):
        self._kube, self._dice, self._on_write = kube, dice, on_write
        self.error_rate, self.writes = 0, 0
        self._watches, self._open = set(), asyncio.Event()
        self._expired = set()
        self._open.set()

    async def start(self):
        app = web.Application(client_max_size=2**23)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    async def gap(self, seconds):
        """Watches hear nothing for a while, and then learn that their versions have expired."""
        self._open.clear()
        for path, task in list(self._watches):
            self._expired.add(path)
            task.cancel()
        await asyncio.sleep(seconds)
        self._open.set()

    async def _handle(self, request):
        is_watch, body = request.query.get("watch") == "true", await request.read()
        if is_watch:
            await self._open.wait()
            if request.path in self._expired:
                self._expired.discard(request.path)
                return web.Response(
                    text=json.dumps(EXPIRED) + "\n", content_type="application/json"
                )
        fault = self._dice.random() < self.error_rate and self._dice.choice([409, 429, 500, "lost"])
        if fault in (429, 500) or (fault == 409 and request.method != "GET"):
            return _refusal(fault)
        if request.method != "GET":
            self.writes += 1
            await self._on_write(request.method, request.path, json.loads(body or "null"))
        try:
            return await self._forward(request, body, is_watch, is_lost=fault == "lost")
        except (aiohttp.ClientError, ConnectionError):
            return _refusal(503)

    async def _forward(self, request, body, is_watch, is_lost):
        headers = {
            key: request.headers[key]
            for key in ("Accept", "Content-Type")
            if key in request.headers
        }
        route = await self._kube._route(request.path, dict(request.query), headers)
        timeout = aiohttp.ClientTimeout(total=None)
        async with self._kube._session.request(
            request.method, data=body or None, timeout=timeout, **route
        ) as reply:
            if is_lost:
                return _refusal(500)
            if not is_watch or reply.status != 200:
                return web.Response(
                    status=reply.status, body=await reply.read(), content_type=reply.content_type
                )
            response = web.StreamResponse(headers={"Content-Type": reply.content_type})
            await response.prepare(request)

            async def relay():
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)

            self._watches.add(watch := (request.path, asyncio.create_task(relay())))
            with suppress(asyncio.CancelledError, aiohttp.ClientError, ConnectionError):
                await watch[1]
            self._watches.discard(watch)
            request.transport and request.transport.abort()  # it may end in the middle of a line
            return response


def _refusal(status):
    return web.json_response(
        {"kind": "Status", "code": status, "message": "injected"}, status=status
    )
