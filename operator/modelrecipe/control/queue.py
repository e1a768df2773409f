"""The work queue: each key waits once, and is never worked on twice at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from modelrecipe.control.kube import ApiError, ConnectionFailure
from modelrecipe.control.store import Key

FIRST_BACKOFF = 0.05
LONGEST_BACKOFF = 60

log = logging.getLogger(__name__)


class Queue:
    def __init__(self) -> None:
        self._ready: asyncio.Queue[Key] = asyncio.Queue()
        self._dirty: set[Key] = set()
        self._unhurried: dict[Key, None] = {}
        self._fed: Key | None = None
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}
        self.active: dict[Key, float] = {}
        """Since when each key has been worked on."""

    def __len__(self) -> int:
        return len(self._dirty) + len(self._unhurried)

    def add(self, key: Key) -> None:
        self._unhurried.pop(key, None)
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self.active:
                self._ready.put_nowait(key)

    def add_unhurried(self, key: Key) -> None:
        """For timers, and for changes that concern all keys. They must not bury a single change."""
        if key not in self._dirty:
            self._unhurried[key] = None
            self._feed()

    def _feed(self) -> None:
        """One at a time, in turn with the others, so that neither kind starves."""
        if self._unhurried and self._fed not in self._dirty:
            self._fed = next(iter(self._unhurried))
            self.add(self._fed)

    async def work(self, reconcile: Callable[[Key], Awaitable[float | None]]) -> None:
        """`reconcile` returns the seconds after which it wants to run again."""
        loop = asyncio.get_running_loop()
        while True:
            key = await self._ready.get()
            self._dirty.discard(key)
            self.active[key] = loop.time()
            loop.call_soon(self._feed)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                delay = await reconcile(key)
                self._failures.pop(key, None)
            except Exception as failure:  # one recipe's trouble is never another's
                expected = isinstance(failure, (ApiError, *ConnectionFailure))
                log.warning("%s/%s will be retried: %r", *key, failure, exc_info=not expected)
                self._failures[key] = count = min(20, self._failures.get(key, 0) + 1)
                delay = min(FIRST_BACKOFF * 2**count, LONGEST_BACKOFF)
            del self.active[key]
            if key in self._dirty:
                self._ready.put_nowait(key)
            elif delay is not None:
                self._timers[key] = loop.call_later(delay, self.add_unhurried, key)
            await asyncio.sleep(0)  # a pass with no write never yields, and the watches must run
