"""Speeds for a stand-in engine to replay: published ones, and seeded made-up ones."""

import math
import random

from modelrecipe.api.benchmark import BenchmarkSpec
from modelrecipe.api.evidence import BenchmarkStatus, Identity, Run, Variant
from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.loads import loads_of
from modelrecipe.bench.search import next_load
from modelrecipe.bench.status import with_evidence
from modelrecipe.bench.trials import coarse_to_fine
from modelrecipe.bench.verdict import verdict

CONTEXTS = [4096, 8192, 16384, 32768, 65536, 131072, 261504]
DEPTHS = range(7)
START_SECONDS, RUN_SECONDS, REPEATS, NOISE = 120, 30, 3, 0.02
FULL_GRID_SECONDS = len(DEPTHS) * (START_SECONDS + len(CONTEXTS) * REPEATS * RUN_SECONDS)

# Decode tokens/s of Qwen3.6-35B-A3B-FP8 on an RTX PRO 6000, by depth and context, as published.
RTX_PUBLISHED = {
    0: [115.571, 113.345, 112.531, 102.382, 91.734, 79.785, 62.677],
    2: [None, 159.885, 127.182, None, None, None, 11.477],
    5: [192.414, 110.538, 104.014, None, None, None, None],
}
# Synthetic: made up to fill the cells that were not published.
RTX_SYNTHETIC = {
    1: [148, 138, 118, 86, 55, 31, 16],
    2: [170, None, None, 80, 46, 23, None],
    3: [177, 146, 119, 70, 38, 18, 9],
    4: [183, 128, 111, 62, 32, 15, 8],
    5: [None, None, None, 55, 28, 13, 7],
    6: [108, 86, 78, 44, 22, 10, 5],
}
_NONE = [None] * len(CONTEXTS)
RTX = {
    depth: [
        published or synthetic
        for published, synthetic in zip(
            RTX_PUBLISHED.get(depth, _NONE), RTX_SYNTHETIC.get(depth, _NONE), strict=True
        )
    ]
    for depth in DEPTHS
}


def made_up(family, seed):
    """Tokens a step over the step's time. Families differ in how drafts' cost follows context."""
    dice = random.Random(f"{family} {seed}")
    acceptance, cost = dice.uniform(0.55, 0.9), dice.uniform(0.04, 0.25)
    switch, knee = dice.uniform(0, 0.25), 2 ** dice.uniform(14, 19)
    cliff = dice.choice([3, 4, 5, 6, 7, 7]) if family == "rough" else 7

    def speed(depth, context):
        off = 120 / (1 + context / 280_000)
        growth = {"flat": 1, "rising": 1 / (1 + context / knee)}.get(family, 1 + 8 * context / knee)
        length = sum(acceptance**position for position in range(depth + 1))
        smooth = off * length / (1 + bool(depth) * switch + depth * cost * growth)
        bump = math.exp(dice.gauss(0, 0.04)) if family == "rough" else 1
        return smooth * bump * (0.6 if depth >= cliff else 1)

    return {depth: [speed(depth, context) for context in CONTEXTS] for depth in DEPTHS}


FAMILIES = ("falling", "rough", "flat", "rising")


def a_run(speed, users=1, depth=0):
    figures = {"tokens_per_gpu": speed * users, "tokens_per_user": speed}
    figures["inter_token_ms"] = 1000 / speed
    figures["accept_by_position"] = [0.84 ** (at + 1) for at in range(depth)] or None
    return Run(
        **figures, first_token_ms=100, requests=8, failures=0, seconds=RUN_SECONDS, drafts=0, raw=""
    )


def ledger_for(depths=DEPTHS, current=3, sweep=(), **workload):
    given = {"inputTokens": CONTEXTS} | workload
    spec = BenchmarkSpec(recipe="m", workload=given, sweep={"depths": list(depths), **dict(sweep)})
    identity = Identity(
        weights=["org/model@c"], engine="vllm 0.23.0", image="i", gpu="B200", gpus=1
    )
    variants = [
        Variant(
            id=str(depth),
            label=f"depth {depth}" if depth else "off",
            depth=depth,
            current=depth == current,
            identity=identity,
            checks="Passed",
        )
        for depth in coarse_to_fine(set(depths))
    ]
    return Ledger(spec, variants, loads_of(spec.workload, "aiperf"), BenchmarkStatus())


def tune(curves, ledger, noise=NOISE, seed=0):
    """Drives the operator's search with simulated runs. Returns its verdict and GPU seconds."""
    dice, seconds = random.Random(seed), 0
    for variant in ledger.variants:
        runs = 0
        while load := next_load(ledger, variant):
            true = curves[int(variant)][CONTEXTS.index(load.input_tokens)]
            seen = true * (1 + dice.gauss(0, noise)) / math.sqrt(load.concurrency)
            ledger.add(variant, load, a_run(seen, load.concurrency, int(variant)))
            runs += 1
        ledger.note(variant, done=True)
        seconds += runs and START_SECONDS + runs * RUN_SECONDS
    return verdict(ledger), seconds


def a_finished_sweep():
    """A RecipeBenchmark of synthetic figures, with one variant quarantined."""
    ledger = ledger_for(concurrency=[1, 8])
    ledger.note("6", checks="Wrong", message="The reply to a greeting is garbage.")
    tune(RTX, ledger)
    status = with_evidence(BenchmarkStatus(phase="Complete"), ledger).data()
    ready = {"type": "Ready", "status": "True", "reason": "Measured", "observedGeneration": 1}
    ready |= {"message": status["verdict"]["summary"], "lastTransitionTime": "2027-01-01T00:00:00Z"}
    head = {"kind": "RecipeBenchmark", "metadata": {"name": "sweep"}}
    return head | {"spec": ledger.spec.data(), "status": status | {"conditions": [ready]}}


def score(family, seeds):
    """For each seed: cells within 3% of the true best, the same for the mix, the share of time."""
    for seed in seeds:
        curves = made_up(family, seed)
        found, seconds = tune(curves, ledger_for(current=seed % 5), seed=seed)
        hits = sum(
            curves[best.depth][at] >= 0.97 * max(row[at] for row in curves.values())
            for at, best in enumerate(found.by_load)
        )
        times = {depth: sum(1 / speed for speed in row) for depth, row in curves.items()}
        is_good = min(times.values()) >= 0.97 * times[found.overall.depth]
        yield hits / len(CONTEXTS), is_good, seconds / FULL_GRID_SECONDS
