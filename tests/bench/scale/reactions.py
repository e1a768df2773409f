"""From the moment a change is sent to the moment a watcher sees the operator's answer."""

import asyncio
import statistics
import time
from functools import partial

from bench.scale.stage import MODEL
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


def is_ready(name, seen):
    return seen[name]["status"].get("phase") == "Ready"


async def measure(stage, mirror, recipes):
    stage.spawn(stage.follow(KIND))
    stage.finishes_jobs, jobs = False, stage.seen["download"]
    finished, readied = [], []
    for name in (f"new-{n}" for n in range(SAMPLES)):
        await stage.recipe(name)
        await stage.until("Job", lambda _, name=name: name in jobs)
        change = stage.finish(jobs[name])
        finished.append(await timed(stage, change, "Deployment", lambda seen, n=name: n in seen))
        await stage.pod(name)
        readied.append(await timed(stage, stage.ready(name), KIND, partial(is_ready, name)))
    show("a finished Job", finished)
    show("a ready pod", readied)
    show("an edit", await edits(stage, recipes, 2))
    stage.finishes_jobs = True
    pester = asyncio.create_task(nuisances(stage, mirror))
    await asyncio.sleep(3)
    show("an edit beside a slow Hub, a huge and a broken recipe", await edits(stage, recipes, 1000))
    pester.cancel()
