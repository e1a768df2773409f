"""Work that would hold up the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


# One thread, so that long computations share one turn at the interpreter against the loop's.
_COMPUTER = ThreadPoolExecutor(1)


async def aside(compute: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.wrap_future(_COMPUTER.submit(compute, *arguments))


async def in_thread(call: Callable[..., T], *arguments: Any) -> T:
    """For a blocking call. An executor's thread would hold up the process's exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except Exception as failure:
            result.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
