"""Shortcuts for tests of RecipeBenchmarks."""

import json

from modelrecipe.api import names
from modelrecipe.plan.observed import condition
from standin import models

KIND = "RecipeBenchmark"


def serve(site, speeds=None, depth=2, env=(), **spec):
    """An MTP recipe whose engine replays `speeds`, given by depth and then by context."""
    site.publish(files=models.checkpoint(models.QWEN, mtp=True))
    variables = {"STANDIN_SPEEDS": json.dumps(speeds)} if speeds else {}
    site.apply(speculation={"tokens": depth}, env=variables | dict(env), **spec)
    return site.ready()


def measure(site, name="b", repeats=1, workload=(), **spec):
    load = {"repeats": repeats, **dict(workload)}
    return site.create(KIND, name, spec={"recipe": "m", "workload": load, **spec})


def until(site, reason, name="b", seconds=240, saying=""):
    def check():
        benchmark = site.get(KIND, name)
        ready = condition(benchmark, "Ready") or condition(benchmark, "Ready", "False") or {}
        assert not (condition(benchmark, "Stalled") and condition(benchmark, "Reconciling"))
        is_current = ready.get("observedGeneration") == benchmark["metadata"]["generation"]
        matches = is_current and ready["reason"] == reason and saying in ready["message"]
        assert matches or not is_current or ready["reason"] != "RunFailed", ready["message"]
        return matches and benchmark["status"] | {"message": ready["message"]}

    return site.eventually(check, seconds)


def scratch_recipes(site):
    return site.list("ModelRecipe", names.BENCHMARK)


def cells_by_label(status):
    labels = {variant["id"]: variant["label"] for variant in status["variants"]}
    return {labels[cell["variant"]]: cell for cell in status["cells"]}
