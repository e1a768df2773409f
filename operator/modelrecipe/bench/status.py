"""The one place where a pass over a benchmark becomes status."""

from collections import Counter

from modelrecipe.api.evidence import BenchmarkPhase, BenchmarkStatus, Cell
from modelrecipe.api.reasons import Reason
from modelrecipe.bench import expectations
from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.verdict import verdict
from modelrecipe.plan.conditions import conditions
from modelrecipe.plan.draft import Changes, Obstacle

_QUIET = (Reason.MEASURING, Reason.STARTING, Reason.AWAITING_RECIPE)
Standing = tuple[BenchmarkPhase, str, str]


def with_evidence(status: BenchmarkStatus, ledger: Ledger) -> BenchmarkStatus:
    cells, (old_variants, old_cells) = list(ledger.cells()), ledger.stale()
    repeats = ledger.spec.workload.repeats
    settled = sum(
        bool(ledger.variants[cell.variant].done or cell.failure or len(cell.runs or ()) >= repeats)
        for cell in cells
    )
    is_decided = ledger.spec.sweep and all(variant.done for variant in ledger.variants.values())
    return status.model_copy(
        update={
            "progress": f"{settled}/{len(cells)}",
            "variants": [*ledger.variants.values(), *old_variants],
            "cells": cells + old_cells,
            "verdict": verdict(ledger) if is_decided else None,
        }
    )


def outcome(status: BenchmarkStatus, ledger: Ledger) -> Standing:
    """Of a benchmark that has ended."""
    spec, cells = ledger.spec, list(ledger.cells())
    if status.aborted:
        return "Failed", Reason.RUN_FAILED, status.aborted
    if not all(variant.done for variant in ledger.variants.values()):
        message = "The recipe has changed since -- Annotate this with modelrecipe.dev/retry."
        return "Stale", Reason.STALE, message
    usable = [cell for cell in cells if cell.state in ("Measured", "SpeedOnly")]
    void = [cell for cell in cells if cell.state in ("Failed", "Quarantined")]
    if void and not (spec.sweep and usable):
        return "Failed", Reason.RUN_FAILED, void[0].message or ""
    label = "Simulated acceptance. " if spec.simulated_acceptance else ""
    if missed := _missed(ledger, cells):
        tolerance = f"The tolerance is {spec.tolerance_percent:g}%."
        return "Missed", Reason.EXPECTATION_MISSED, f"{label}{'; '.join(missed[:8])}. {tolerance}"
    states = Counter(cell.state for cell in cells)
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    summary = status.verdict.summary + " " if status.verdict else label
    return "Complete", Reason.MEASURED, f"{summary}Cells: {counts}."


def _missed(ledger: Ledger, cells: list[Cell]) -> list[str]:
    spec, pairs = ledger.spec, [(ledger.variants[cell.variant], cell) for cell in cells]
    if spec.expect and not any(expectations.applicable(spec, *pair) for pair in pairs):
        return [f"No figure in expect is for these loads on {pairs[0][0].identity.gpu}"]
    return [miss for pair in pairs for miss in expectations.misses(spec, *pair)]


def underway(obstacle: Obstacle) -> Standing:
    is_busy = obstacle.reason in (Reason.MEASURING, Reason.STARTING)
    phase: BenchmarkPhase = (
        "Failed" if obstacle.needs_a_person else "Running" if is_busy else "Waiting"
    )
    return phase, obstacle.reason, obstacle.message


def concluded(
    changes: Changes, previous: BenchmarkStatus, status: BenchmarkStatus, standing: Standing
) -> BenchmarkStatus:
    phase, reason, message = standing
    verdicts = {"Ready": (phase == "Complete", reason, message)}
    if phase != "Complete":  # kstatus reads these two by their presence
        verdicts["Reconciling" if phase in ("Waiting", "Running") else "Stalled"] = (
            True,
            reason,
            message,
        )
    before = next((c.reason for c in previous.conditions or () if c.type == "Ready"), None)
    if reason != before and reason not in _QUIET:
        changes.event(reason, message, warning=phase != "Complete", occasion=status.finished_at)
    return status.model_copy(
        update={
            "observed_generation": changes.observed.resource["metadata"]["generation"],
            "phase": phase,
            "conditions": conditions(changes, previous.conditions, dict(verdicts)),
        }
    )
