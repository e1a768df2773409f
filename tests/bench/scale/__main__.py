"""python -m bench.scale [COUNT...]"""

import asyncio
import json
import re
import sys
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.scale import objects, reactions
from bench.scale.stage import MODEL, NAMESPACE, in_parallel, staged
from cluster import tools
from cluster.processes import Operator, Process
from modelrecipe.api.base import KIND
from modelrecipe.control.kube import KINDS
from standin import models
from standin.mirror import Mirror

IDLE_SECONDS = 65
FOREIGN_PODS = 10_000


def metric(operator, series):
    with (
        suppress(OSError),
        urllib.request.urlopen(f"http://127.0.0.1:{operator.port}/metrics") as page,
    ):
        return sum(
            map(float, re.findall(rf"^modelrecipe_{series}\S* (\S+)$", page.read().decode(), re.M))
        )
    return 0


def mebibytes(process):
    return psutil.Process(process.popen.pid).memory_info().rss / 2**20


def cpu_seconds(process):
    return sum(psutil.Process(process.popen.pid).cpu_times()[:2])


async def started(stage, process, sign):
    logged = len(process.log.read_text()) if process.log.exists() else 0
    stage.cluster.callback(process.start().kill)
    while sign not in process.log.read_text()[logged:]:
        await asyncio.sleep(0.05)
    await asyncio.sleep(1)
    return process


def ours(stage, mirror):
    settings = {"hub": {"endpoint": mirror.url}, "cacheDefaults": {"storageClassName": "shared"}}
    operator = Operator(stage.cluster.kubeconfig, stage.cluster.folder, **settings)
    return started(stage, operator, "Watching recipes")


@dataclass(frozen=True)
class Mark:
    seconds: float
    cpu: dict

    def __str__(self):
        spent = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.cpu.items())
        return f"{self.seconds:5.1f} s (CPU seconds: {spent})"


async def bring_up(stage, recipes, write, operator=None):
    """Marks the last Deployment, and then the moment by which every recipe has a status too."""
    users = {name: stage.cluster.processes[name] for name in ("apiserver", "etcd")}
    users |= {"operator": operator} if operator else {}
    before, start = {name: cpu_seconds(p) for name, p in users.items()}, time.perf_counter()

    def mark():
        spent = {name: cpu_seconds(p) - before[name] for name, p in users.items()}
        return Mark(time.perf_counter() - start, spent)

    await in_parallel(map(write, recipes))
    await stage.until("Deployment", lambda seen: len(seen) >= len(recipes))
    deployed = mark()
    await stage.until_all_report(recipes)
    return deployed, mark()


async def templates(mirror):
    async with staged() as stage:
        await ours(stage, mirror)
        await bring_up(stage, [objects.SAMPLE], stage.recipe)
        await asyncio.sleep(1)
        made = {
            kind: await stage.kube.items(kind, NAMESPACE, labelSelector="modelrecipe.dev/recipe")
            for kind in (*objects.BEFORE_THE_DOWNLOAD, *objects.AFTER_IT)
        }
        made["Job"] = [stage.seen[pool][objects.SAMPLE] for pool in ("download", "pull")]
        return [
            [objects.as_template(obj, KINDS[kind]) for kind in kinds for obj in made[kind]]
            for kinds in (objects.BEFORE_THE_DOWNLOAD, objects.AFTER_IT)
        ]


async def bare(recipes, made):
    async with staged() as stage:

        async def write(name):
            await stage.recipe(name)
            for obj in (obj for some in objects.objects_of(made, name) for obj in some):
                await stage.create(obj)
            await stage.patch(KIND, name, "status", status={"phase": "Starting"})

        return await bring_up(stage, recipes, write)


async def textbook(recipes, made):
    async with staged() as stage:
        folder = stage.cluster.folder
        (folder / "templates.json").write_text(json.dumps(made))
        command = [Path(sys.executable).with_name("kopf"), "run", "--standalone", "-A", "-m"]
        variables = {
            "KUBECONFIG": str(stage.cluster.kubeconfig),
            "TEMPLATES": f"{folder}/templates.json",
        }
        variables["PYTHONPATH"] = str(tools.ROOT / "tests")
        process = Process([*command, "bench.scale.textbook"], folder / "kopf.log", variables)
        await started(stage, process, "authentication has finished")
        return await bring_up(stage, recipes, stage.recipe, process), mebibytes(process)


async def quiet(operator):
    passes = -1
    while passes != (passes := metric(operator, "reconcile_seconds_count")):
        await asyncio.sleep(1)


async def settled(stage, operator, recipes, repo):
    await in_parallel(map(stage.pod, recipes))
    await in_parallel(map(stage.ready, recipes))
    await quiet(operator)
    listed = await stage.kube.items(KIND, NAMESPACE)
    assert {recipe["status"]["phase"] for recipe in listed} == {"Ready"}
    print(f"  {repo.requests} Hub requests in all; {mebibytes(operator):.0f} MiB resident")

    before = metric(operator, "api_writes_total"), repo.requests, cpu_seconds(operator)
    await asyncio.sleep(IDLE_SECONDS)
    share = (cpu_seconds(operator) - before[2]) / IDLE_SECONDS
    writes = metric(operator, "api_writes_total") - before[0]
    print(
        f"  settled: {writes:g} writes, {repo.requests - before[1]} Hub requests,"
        f" {share:.2%} of a core"
    )


async def restarted(stage, operator, repo):
    operator.kill()
    requests, start = repo.requests, time.perf_counter()
    await started(stage, operator, "Watching recipes")
    await quiet(operator)
    figures = (
        f"{metric(operator, 'api_writes_total'):g} writes, {repo.requests - requests} Hub requests"
    )
    took = f"{cpu_seconds(operator):.1f} CPU seconds in {time.perf_counter() - start:.0f} s"
    print(f"  restarted: {figures}, {mebibytes(operator):.0f} MiB, {took}")


async def crowd(stage):
    spec = {"containers": [{"name": "a", "image": "a"}]}
    pods = (
        {"kind": "Pod", "metadata": {"name": f"other-{n}"}, "spec": spec}
        for n in range(FOREIGN_PODS)
    )
    await in_parallel(map(stage.create, pods))


def show(what, floor, rival, own):
    slower, costlier = rival.seconds / own.seconds, rival.cpu["operator"] / own.cpu["operator"]
    print(what)
    print(f"  {floor}  a bare client")
    print(f"  {rival}  textbook kopf: {slower:.2f}x our time, {costlier:.2f}x our CPU")
    print(f"  {own}  ours: {own.seconds / floor.seconds:.2f}x the bare client's time")


async def compare(count, mirror, made, is_last):
    recipes, repo = [f"r{n}" for n in range(count)], mirror.repos[MODEL]
    floor = await bare(recipes, made)
    rival, rivals_memory = await textbook(recipes, made)
    async with staged() as stage:
        operator, repo.requests = await ours(stage, mirror), 0
        own = await bring_up(stage, recipes, stage.recipe, operator)
        ends = (f"{count} recipes to their Deployments", "and to a status for each")
        for row in zip(ends, floor, rival, own, strict=True):
            show(*row)
        print(f"  textbook kopf: {rivals_memory:.0f} MiB resident")
        await settled(stage, operator, recipes, repo)
        await restarted(stage, operator, repo)
        if is_last:
            await reactions.measure(stage, mirror, recipes)
            before = mebibytes(operator)
            await crowd(stage)
            print(f"  {FOREIGN_PODS} other pods: {before:.0f} to {mebibytes(operator):.0f} MiB")


async def main(counts):
    with Mirror() as mirror:
        mirror.publish(MODEL, models.checkpoint())
        made = await templates(mirror)
        for count in counts:
            await compare(count, mirror, made, count == counts[-1])


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    asyncio.run(main([int(count) for count in sys.argv[1:]] or [100, 1000]))
