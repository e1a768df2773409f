"""How commands reach a cluster, a recipe and its pods."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import aiohttp
from kubernetes.aio import config

from modelrecipe.api import names
from modelrecipe.api.base import KIND, Json
from modelrecipe.cli.output import Fault
from modelrecipe.control.kube import ApiError, ConnectionFailure, Kube, connect
from modelrecipe.plan.observed import name

T = TypeVar("T")
_DATA_CHANNEL = b"\0"


@dataclass(frozen=True)
class Cluster:
    kube: Kube
    namespace: str

    async def recipe(self, wanted: str) -> Json:
        if found := await self.kube.find(KIND, self.namespace, wanted):
            return found
        raise Fault(f"There is no ModelRecipe {wanted} in the namespace {self.namespace}.")

    async def pods(self, recipe: str, pool: str) -> list[Json]:
        return await self.kube.items(
            "Pod", self.namespace, labelSelector=names.selector(recipe, pool)
        )

    @asynccontextmanager
    async def reach(self, pod: Json, port: int) -> AsyncIterator[aiohttp.ClientSession]:
        """HTTP to a pod's port. By port-forward, since the API server's proxy drops API keys."""

        async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(ConnectionError, *ConnectionFailure):
                await _relay(
                    await self.kube.forward(self.namespace, name(pod), port), reader, writer
                )
            writer.close()

        with tempfile.TemporaryDirectory() as private:
            server = await asyncio.start_unix_server(relay, f"{private}/pod")
            connector = aiohttp.UnixConnector(f"{private}/pod", force_close=True)
            timeout = aiohttp.ClientTimeout(sock_read=600)
            try:
                async with aiohttp.ClientSession(
                    "http://localhost", connector=connector, timeout=timeout
                ) as http:
                    yield http
            finally:
                server.close()


async def _relay(
    tunnel: aiohttp.ClientWebSocketResponse,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    async def send() -> None:
        while data := await reader.read(65536):
            await tunnel.send_bytes(_DATA_CHANNEL + data)
        await tunnel.close()

    sending, skip = asyncio.create_task(send()), 3  # the channel's first frame holds the port
    try:
        async for frame in tunnel:
            if frame.type == aiohttp.WSMsgType.BINARY and frame.data.startswith(_DATA_CHANNEL):
                writer.write(frame.data[skip:])
                skip = 1
    finally:
        sending.cancel()
        await tunnel.close()


def _default_namespace(context: str | None) -> str:
    try:
        contexts, current = config.list_kube_config_contexts()
    except config.ConfigException:
        return "default"
    chosen = next((entry for entry in contexts if entry["name"] == context), current)
    return str(chosen["context"].get("namespace", "default"))


def within(
    namespace: str | None, context: str | None, work: Callable[[Cluster], Awaitable[T]]
) -> T:
    async def run() -> T:
        async with connect(context=context) as kube:
            return await work(Cluster(kube, namespace or _default_namespace(context)))

    try:
        return asyncio.run(run())
    except ApiError as refusal:
        raise Fault(f"The cluster answered: {refusal.message}") from None
    except ConnectionFailure as failure:
        raise Fault(f"The connection failed: {failure or type(failure).__name__}") from None
