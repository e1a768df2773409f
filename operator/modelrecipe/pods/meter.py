"""Counts a download's bytes, for progress lines and to notice a stall."""

import threading
import time
from collections import deque
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

from modelrecipe.pods.order import Progress

_RATE_SAMPLES = 10


class Meter:
    def __init__(self) -> None:
        self.total = 0
        self.moved = 0
        self._done: dict[str, int] = {}
        self._lock = threading.Lock()
        self._last_sign_of_life = time.monotonic()
        self._samples = deque([(time.monotonic(), 0)], maxlen=_RATE_SAMPLES)

    def tick(self) -> None:
        self._last_sign_of_life = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._last_sign_of_life

    def mark(self, name: str, done: int) -> None:
        with self._lock:
            self._done[name] = done

    def _add(self, name: str, count: int) -> None:
        with self._lock:
            self._done[name] += count
            self.moved += max(0, count)
        if count:
            self.tick()

    def progress(self) -> Progress:
        with self._lock:
            now, (then, before) = time.monotonic(), self._samples[0]
            self._samples.append((now, self.moved))
            rate = int((self.moved - before) / max(now - then, 0.001))
            return Progress(done=sum(self._done.values()), total=self.total, rate=rate)

    def bar(self, name: str) -> type:
        """What the Hub's library takes as `tqdm_class`, for one attempt at one file."""
        meter = self
        self.mark(name, 0)

        class Bar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(disable=True)  # type: ignore[no-untyped-call]

            def update(self, n: float = 1) -> None:
                meter._add(name, int(n))

            def update_transfer(self, n: float = 1) -> None:
                if n:  # Xet receives long before it writes
                    meter.tick()

        return Bar
