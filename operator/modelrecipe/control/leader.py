"""One writer at a time, by a Lease."""

import asyncio
import logging
import socket
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from modelrecipe.api.base import Json
from modelrecipe.control.kube import KINDS, ApiError, ConnectionFailure, Kube

LEASE_NAME = "modelrecipe"
LEASE_SECONDS = 15
# The gap to LEASE_SECONDS lets writes that are under way arrive before another process leads.
RENEW_SECONDS = 10
RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._path = KINDS["Lease"].path(namespace, LEASE_NAME)
        self._identity = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        self._valid_until = 0.0
        self._last_seen: tuple[Json | None, float] = (None, 0.0)
        self._held: Json | None = None

    def is_held(self) -> bool:
        return time.monotonic() < self._valid_until

    async def acquire(self) -> None:
        while not await self._claim():
            await asyncio.sleep(1)
        log.info("Leading as %s", self._identity)

    async def keep(self) -> None:
        """Returns once the Lease is lost."""
        while self.is_held():
            await asyncio.sleep(RETRY_SECONDS)
            if self.is_held():
                await self._claim()

    async def release(self) -> None:
        if self._held and self.is_held():
            self._valid_until = 0
            with suppress(ApiError, *ConnectionFailure):
                await self._kube.call("PUT", self._path, self._held | {"spec": {}}, seconds=2)

    async def _claim(self) -> bool:
        started = time.monotonic()
        try:
            async with asyncio.timeout(2 * RETRY_SECONDS):
                lease = await self._kube.find("Lease", self._namespace, LEASE_NAME)
                if lease and self._is_anothers(lease["spec"]):
                    self._valid_until = 0
                    return False
                self._held = await self._write(lease)
        except (ApiError, *ConnectionFailure) as failure:
            log.warning("The Lease could not be written: %r", failure)
            return False
        self._valid_until = started + RENEW_SECONDS
        return True

    def _is_anothers(self, spec: Json) -> bool:
        """Timed from when we saw it change, so that no two clocks need agree."""
        if spec != self._last_seen[0]:
            self._last_seen = spec, time.monotonic()
        is_fresh = time.monotonic() - self._last_seen[1] < LEASE_SECONDS
        return is_fresh and spec.get("holderIdentity") not in (None, "", self._identity)

    async def _write(self, lease: Json | None) -> Json:
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        if lease:
            return await self._kube.call("PUT", self._path, lease | {"spec": spec})
        new = {"metadata": {"name": LEASE_NAME}, "spec": spec}
        return await self._kube.call("POST", KINDS["Lease"].path(self._namespace), new)
