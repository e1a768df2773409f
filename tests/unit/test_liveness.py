"""F29: the liveness probe notices a watch that keeps failing, and a worker that hangs."""

import asyncio

from modelrecipe.api.base import KIND
from modelrecipe.api.installation import Installation
from modelrecipe.control import main
from modelrecipe.control.kube import ApiError, Kube
from modelrecipe.control.queue import Queue


class Refusing(Kube):
    def __init__(self):
        pass

    async def call(self, *_, **__):
        raise ApiError(403, "forbidden")


def test_f29_a_failing_watch_fails_liveness(monkeypatch):
    async def scenario():
        operator = main.Operator(Refusing(), Installation(), None)
        leading = asyncio.create_task(operator._lead())
        await asyncio.sleep(0.01)
        assert operator.is_alive()
        monkeypatch.setattr(main, "STUCK_SECONDS", 0)
        assert not operator.is_alive()
        leading.cancel()

    asyncio.run(scenario())


def test_f29_a_hung_worker_fails_liveness(monkeypatch):
    monkeypatch.setattr(main, "STUCK_SECONDS", 0)

    async def scenario():
        operator = main.Operator(None, Installation(), None)
        queue = operator._queues[KIND]
        working = asyncio.create_task(queue.work(lambda _: asyncio.Event().wait()))
        assert operator.is_alive()
        queue.add(("n", "m"))
        await asyncio.sleep(0.01)
        assert not operator.is_alive()
        working.cancel()

    asyncio.run(scenario())


def test_a_pass_that_raises_is_tried_again_and_holds_up_no_other():
    async def scenario():
        queue, seen, done = Queue(), [], asyncio.Event()

        async def reconcile(key):
            seen.append(key[1])
            if seen == ["broken"]:
                raise ValueError
            if len(seen) == 3:
                done.set()

        working = asyncio.create_task(queue.work(reconcile))
        for name in ("broken", "other", "other"):
            queue.add(("n", name))
        await done.wait()
        assert seen == ["broken", "other", "broken"]
        working.cancel()

    asyncio.run(scenario())
