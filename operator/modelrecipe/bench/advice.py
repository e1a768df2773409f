"""Before a run, what it will cost. After it, the patch that its verdict asks for."""

import math

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.benchmark import BenchmarkSpec
from modelrecipe.api.evidence import Variant
from modelrecipe.bench.loads import loads_of
from modelrecipe.bench.subject import Subject
from modelrecipe.bench.trials import Trial
from modelrecipe.plan import pods
from modelrecipe.plan.observed import condition, moment
from modelrecipe.resolve.candidates import merged

ASSUMED_START_SECONDS = 300
# A pod's start, and AIPerf's own before it sends the first request.
RUN_OVERHEAD_SECONDS = 15


def start_seconds(subject: Subject) -> float:
    """As long as the recipe's own pods took."""
    spans = [
        moment(ready["lastTransitionTime"]) - pods.placed_at(pod)
        for pod in subject.observed.pods(names.WORKER_POOL)
        if (ready := condition(pod, "Ready")) and not pods.main_container(pod).get("restartCount")
    ]
    return min(spans, default=ASSUMED_START_SECONDS)


def estimate(spec: BenchmarkSpec, trials: list[Trial], start: float) -> str:
    workload, loads = spec.workload, loads_of(spec.workload, "")
    cells = len(trials) * len(loads)
    grid = f"Loads: {', '.join(map(str, loads))}.\n"
    grid += f"Variants: {len(trials)}. Cells: {cells}. Runs: at most {cells * workload.repeats}."
    if workload.trace or workload.requests:
        return f"{grid} Each lasts as long as its requests take."
    runs = workload.repeats * (workload.seconds + RUN_OVERHEAD_SECONDS) + RUN_OVERHEAD_SECONDS
    each = start * spec.uses_scratch + len(loads) * runs
    hours = sum(trial.variant.identity.gpus for trial in trials) * each / 3600
    minutes = len(trials) * each / 60
    cost = f"{grid} All of them take about {math.ceil(minutes)} min ({hours:.2f} GPU hours)"
    is_pruned = spec.sweep and not spec.sweep.exhaustive and len(loads) > 1
    return f"{cost}; the search usually needs half." if is_pruned else f"{cost}."


def patch(spec: BenchmarkSpec, subject: Subject, winner: Variant) -> Json:
    """A merge patch. What was found on one target says nothing of the others."""
    sweep = spec.sweep
    assert sweep, "only a sweep has a winner"
    changes: Json = {}
    if sweep.depths is not None:
        changes["speculation"] = {"tokens": winner.depth}
    if sweep.serving:
        changes["serving"] = {field: (winner.serving or {}).get(field) for field in sweep.serving}
    if "tensorParallel" in changes.get("serving", ()) and subject.candidate.worker.gpu_count:
        changes["gpuCount"] = winner.identity.gpus // (subject.candidate.worker.nodes or 1)
    targets, index = subject.observed.resource["spec"].get("targets", []), subject.candidate.target
    if index is None or (len(targets) == 1 and targets[0].keys().isdisjoint(changes)):
        return {"spec": changes}
    # A merge patch replaces a list whole.
    return {
        "spec": {
            "targets": [*targets[:index], merged(targets[index], changes), *targets[index + 1 :]]
        }
    }
