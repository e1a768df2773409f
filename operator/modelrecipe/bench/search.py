"""Chooses a variant's next run, and leaves out those that cannot change the verdict."""

import math
from collections.abc import Iterable

from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.loads import Load
from modelrecipe.bench.verdict import SMALLEST_GAIN, STANDARD_ERRORS, mixed, mixed_speed

# In standard errors: a loss that rules depths out, and a gap that needs no repeat.
SURE = 2.0
SETTLED = 1.7


def next_load(ledger: Ledger, variant: str) -> Load | None:
    """None once the variant needs no more runs."""
    known, sweep = ledger.variants[variant], ledger.spec.sweep
    runs = {load: len(ledger.cell(variant, load).runs or ()) for load in ledger.loads}
    failed = {load for load in runs if ledger.cell(variant, load).failure}
    if known.failed or (known.checks == "Wrong" and (failed or any(runs.values()))):
        return None  # one run records the speed of a variant that is never recommended
    repeats = ledger.spec.workload.repeats
    unfinished = [load for load in runs if runs[load] < repeats and load not in failed]
    if sweep is None or sweep.exhaustive:
        return next(iter(unfinished), None)

    is_baseline = known.current or known.depth == 0
    ceilings = {load: _ceiling(ledger, variant, load) for load in unfinished if not runs[load]}
    for load in unfinished:
        if runs[load]:
            shows_the_noise = is_baseline and load == ledger.loads[0]
            if shows_the_noise or _is_close(ledger, variant, load):
                return load
        elif is_baseline or ceilings[load] >= _lead(ledger, ledger.variants, load):
            return load
    if ceilings and not failed and _may_win_the_mix(ledger, variant, ceilings):
        return max(ceilings, key=lambda load: load.share / ceilings[load])
    return None


def why_hopeless(ledger: Ledger, variant: str) -> str | None:
    """Where off and another depth fail at every load, the cause is not the depth."""
    if ledger.spec.sweep is None or ledger.spec.sweep.exhaustive:
        return None
    group = ledger.group(variant)
    rows = {one.depth: [ledger.cell(one.id, load) for load in ledger.loads] for one in group}
    lost = {depth for depth, row in rows.items() if all(cell.failure for cell in row)}
    has_worked = any(cell.runs and not cell.failure for row in rows.values() for cell in row)
    if has_worked or 0 not in lost or len(lost) < 2:
        return None
    return f"Not run, since off and another depth failed at every load: {rows[0][0].failure}"


def _lead(ledger: Ledger, variants: Iterable[str], load: Load) -> float:
    return max((ledger.speed(variant, load) or 0 for variant in variants), default=0)


def _is_close(ledger: Ledger, variant: str, load: Load) -> bool:
    """Whether the slower of it and its best rival may in truth be faster, by a gain that counts."""
    rivals = (other for other in ledger.variants if other != variant)
    rival = max(rivals, key=lambda other: ledger.speed(other, load) or 0, default=variant)
    slower, faster = sorted(ledger.speed(one, load) or 0 for one in (variant, rival))
    error = math.hypot(ledger.error(variant, load), ledger.error(rival, load))
    gap = 1 - slower / faster
    # With one load, no other can show whether a small lead is real.
    is_unproved = len(ledger.loads) == 1 and gap < STANDARD_ERRORS * error
    return is_unproved or gap + SMALLEST_GAIN < SETTLED * error


def _ceiling(ledger: Ledger, variant: str, load: Load) -> float:
    """The most that an unmeasured cell can reach, from the depths measured beside it.

    Speed has one peak over the depths, off aside: switching drafts on has a cost of its own.
    """
    depth = ledger.variants[variant].depth
    measured = {
        other.depth: (speed, SURE * ledger.error(other.id, load))
        for other in ledger.group(variant)
        if other.depth and (speed := ledger.speed(other.id, load))
    }
    ceilings = [math.inf]
    for near, (speed, margin) in measured.items() if depth else ():
        if near < depth:  # a deeper step takes no less time, and its later drafts hit no more often
            ceilings.append(speed * (1 + margin) * (depth + 1) / (near + 1))
        for far, (peak, far_margin) in measured.items():
            is_between = min(far, depth) < near < max(far, depth)
            if is_between and speed * (1 + math.hypot(margin, far_margin)) < peak:
                ceilings.append(speed * (1 + margin))
    return min(ceilings)


def _may_win_the_mix(ledger: Ledger, variant: str, ceilings: dict[Load, float]) -> bool:
    hopes = {load: ledger.speed(variant, load) or ceilings[load] for load in ledger.loads}
    return mixed(hopes) > max(mixed_speed(ledger, other) or 0 for other in ledger.variants)
