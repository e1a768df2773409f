"""Turns what a run's pod reported into evidence, or into the cause of its failure."""

from pydantic import Field

from modelrecipe.api.base import Stored
from modelrecipe.api.benchmark import Workload
from modelrecipe.api.evidence import Run, Variant
from modelrecipe.bench.loads import Load

# Fields of an engine's `Metrics`, in the order in which a run reports them.
COUNTERS = (
    "generated",
    "prompted",
    "cached",
    "drafts",
    "drafted",
    "accepted",
    "accepted_by_position",
)
# Engines may count a token more or less than was asked for.
_SHORTEST_ANSWER = 0.95


class Reading(Stored):
    figures: dict[str, float] | None = None
    """By AIPerf's names."""
    counters: dict[str, float] = Field(default_factory=dict)
    """What each gained, by its index and its position label."""
    error: str | None = None

    def gained(self, counter: str, position: int | str = "") -> float:
        return self.counters.get(f"{COUNTERS.index(counter)} {position}", 0)


def run_of(reading: Reading, variant: Variant, raw: str) -> Run | None:
    figures = reading.figures
    if not (
        figures and figures["inter_token_latency"] and figures["output_token_throughput_per_user"]
    ):
        return None
    requests, drafts = int(figures["request_count"]), reading.gained("drafts")
    length = rate = by_position = None
    if drafts and reading.gained("drafted"):
        length = 1 + reading.gained("accepted") / drafts
        rate = reading.gained("accepted") / reading.gained("drafted")
        counts = [reading.gained("accepted_by_position", at) for at in range(variant.depth)]
        by_position = [round(count / drafts, 4) for count in counts] if any(counts) else None
    elif drafts:  # SGLang counts only steps, and an answer's first token takes none
        length = max(1, (reading.gained("generated") - requests) / drafts)
        rate = min(1, (length - 1) / max(1, variant.depth))
    prompted = reading.gained("prompted")
    return Run(
        tokens_per_gpu=figures["output_token_throughput"] / variant.identity.gpus,
        tokens_per_user=figures["output_token_throughput_per_user"],
        first_token_ms=figures["time_to_first_token"],
        inter_token_ms=figures["inter_token_latency"],
        accept_length=None if length is None else round(length, 4),
        accept_rate=None if rate is None else round(rate, 4),
        accept_by_position=by_position,
        cache_hit_rate=round(reading.gained("cached") / prompted, 4) if prompted else None,
        requests=requests,
        failures=int(figures["error_request_count"]),
        seconds=figures["benchmark_duration"],
        drafts=int(drafts) if reading.gained("generated") else None,
        raw=raw,
    )


def fault_of(
    reading: Reading, run: Run | None, variant: Variant, load: Load, workload: Workload
) -> str | None:
    """Why the run's figures say nothing of the load that was asked for."""
    if not (reading.figures and reading.figures["request_count"]):
        return reading.error or "AIPerf reported no request."
    if run is None:
        return "No time between tokens was seen: the engine streamed one piece of text, or none."
    expected = workload.trace.expected_failures if workload.trace else 0
    if run.failures != expected:
        return f"{run.failures} requests failed, not {expected}. {reading.error or ''}".strip()
    length = reading.figures["output_sequence_length"]
    if length < _SHORTEST_ANSWER * (load.output_tokens or 0):
        return f"Answers had {length:.0f} tokens, not {load.output_tokens}: short runs mislead."
    if run.drafts and not variant.depth:
        return f"Speculation should be off, and the engine made {run.drafts} drafts."
    return None
