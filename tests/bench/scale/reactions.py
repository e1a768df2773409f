"""From the moment a change is sent to the moment a watcher sees the operator's answer."""

import asyncio
import statistics
import time

from bench.scale.stage import MODEL, in_parallel
from modelrecipe.api.base import KIND
from standin import models

SAMPLES = 200


async def timed(stage, change, kind, holds):
    await asyncio.sleep(0.05)
    start = time.perf_counter()
    await change
    await stage.until(kind, holds)
    return 1000 * (time.perf_counter() - start)


def show(what, times):
    p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
    print(f"  {what}: median {statistics.median(times):.0f} ms, p99 {p99:.0f} ms")


async def edits(stage, recipes, first):
    async def edit(name, replicas):
        def holds(seen):
            return seen[name]["spec"]["replicas"] == replicas

        return await timed(
            stage, stage.patch(KIND, name, spec={"replicas": replicas}), "Deployment", holds
        )

    return [await edit(recipes[n % len(recipes)], first + n) for n in range(SAMPLES)]


async def nuisances(stage, mirror):
    """A slow Hub, a recipe at every limit of size, and a broken one, all edited each second."""
    for n in range(20):
        mirror.publish(f"{MODEL}-slow-{n}", models.checkpoint(), delay=20)
        await stage.recipe(f"slow-{n}", model=f"{MODEL}-slow-{n}")
    many = {"env": {f"V{n}": "x" * 200 for n in range(256)}, "files": {"big": "x" * 500_000}}
    targets = [{"gpus": ["B200", "H200"], "env": {"N": n}} for n in range(16)]
    await stage.recipe("huge", targets=targets, **many)
    await stage.recipe("broken", args={f"no-such-flag-{n}": n for n in range(256)})
    for replicas in range(2, 10_000):
        for name in ("huge", "broken"):
            await stage.patch(KIND, name, spec={"replicas": replicas})
        await asyncio.sleep(1)


async def measure(stage, mirror, recipes):
    stage.spawn(stage.follow(KIND))
    stage.finishes_jobs, new = False, [f"new-{n}" for n in range(SAMPLES)]
    await in_parallel(map(stage.recipe, new))
    await stage.until("Job", lambda _: set(new) <= stage.seen["download"].keys())
    await asyncio.sleep(3)
    jobs = stage.seen["download"]
    show(
        "a finished Job",
        [
            await timed(stage, stage.finish(jobs[n]), "Deployment", lambda seen, n=n: n in seen)
            for n in new
        ],
    )
    await in_parallel(map(stage.pod, new))
    await asyncio.sleep(3)

    def is_ready(name):
        return lambda seen: seen[name]["status"]["phase"] == "Ready"

    show("a ready pod", [await timed(stage, stage.ready(n), KIND, is_ready(n)) for n in new])
    show("an edit", await edits(stage, recipes, 2))
    stage.finishes_jobs = True
    stage.spawn(nuisances(stage, mirror))
    await asyncio.sleep(3)
    show("an edit beside a slow Hub, a huge and a broken recipe", await edits(stage, recipes, 1000))
