"""Seeded campaigns: a few runs by default, all with `make long`."""

import random
import time

import pytest

from e2e.load import streaming_load
from standin import models

pytestmark = pytest.mark.campaign

BATCH = 5
MIRROR_FAULTS = ("truncate", "corrupt", "stall", 401, 403, 429, 500, None, None)
BAD_UPDATES = (
    ({"env": {"STANDIN": "garbage"}}, "WrongAnswer"),
    ({"env": {"STANDIN": "crash:CUDA out of memory"}}, "OutOfGpuMemory"),
    ({"args": {"no-such-flag": 1}}, "UnknownFlag"),
    ({"env": {"STANDIN": "no-acceptance"}}, "NotDrafting"),
    ({"image": "no/such:1"}, "ImagePullFailed"),
    ({"env": {"STANDIN": "hang"}, "rollout": {"startupTimeout": "5s"}}, "StartupTimeout"),
    ({"env": {"STANDIN": "first-token"}}, "WrongAnswer"),
    ({"model": "test/absent"}, "RepositoryNotFound"),
)


def kill_something(site, name, chance):
    victim = chance.choice(["pod", "pod", "pod", "job", "job", "operator"])
    for pod in site.pods(name, "download"):
        if victim == "pod":
            site.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)
        elif victim == "job":
            site.delete("Job", pod["metadata"]["labels"]["job-name"])
        else:
            site.operator.restart()


def test_no_worker_starts_on_bad_weights_whatever_is_killed(site, request):
    runs = 200 if request.config.getoption("long") else BATCH
    site.pose_as("B200", count=2 * BATCH)
    for first in range(0, runs, BATCH):
        chance, repos = random.Random(first), {}
        for seed in range(first, first + BATCH):
            files = models.checkpoint(shards=5, size=2**19, seed=seed)
            faults = chance.choices(MIRROR_FAULTS, k=chance.randrange(12))
            repos[f"r{seed}"] = site.publish(f"-{seed}", files, faults=faults, rate=2**20)
            download = {"env": {"MODELRECIPE_STALL_SECONDS": 4}}
            site.apply(f"r{seed}", model=f"{site.model}-{seed}", download=download)
        for name in chance.choices(list(repos), k=2 * BATCH):
            time.sleep(chance.random() * 2.5)
            kill_something(site, name, chance)
        for repo in repos.values():
            repo.faults.clear()
        for name in repos:
            site.until("Serving", name, seconds=240)
            # The launcher exits on missing weights, and the stand-in's answers show wrong ones.
            (pod,) = site.pods(name)
            assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
            assert site.chat("2+2=", name) == "4"
        assert not site.events("WeightsMissing") and not site.events("WrongAnswer")
        site.http.delete(site.path("ModelRecipe"))
        print(f"{first + BATCH} runs finished")


def test_f20_updates_under_streaming_load_lose_no_request(site, request):
    updates = 50 if request.config.getoption("long") else 6
    site.pose_as("B200", count=3)
    site.publish(files=models.checkpoint(models.QWEN, mtp=True))
    base = {"model": site.model, "speculation": {"method": "mtp"}, "targets": [{"gpus": ["B200"]}]}
    slow = {"STANDIN_TOKEN_SECONDS": 0.1}
    site.apply(**base, env=slow)
    site.ready()
    with streaming_load(site) as answers:
        for number in range(updates):
            change, reason = (
                BAD_UPDATES[number // 3 % len(BAD_UPDATES)] if number % 3 == 1 else ({}, None)
            )
            engine = ("vllm", "sglang")[number // 2 % 2]
            spec = (
                base
                | change
                | {"engine": engine, "env": slow | {"N": number} | change.get("env", {})}
            )
            patch = [{"op": "replace", "path": "/spec", "value": spec}]
            headers = {"Content-Type": "application/json-patch+json"}
            site.http.patch(
                site.path("ModelRecipe", "m"), json=patch, headers=headers
            ).raise_for_status()
            site.until(reason) if reason else site.ready()
    print(f"{updates} updates, {len(answers)} streams")
    assert set(answers) == {"Hello there, and a good day to you and to all who read this."}
