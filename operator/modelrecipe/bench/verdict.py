"""What the evidence recommends."""

import math
from collections.abc import Mapping
from statistics import harmonic_mean

from modelrecipe.api.evidence import Best, Verdict
from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.loads import Load

SMALLEST_GAIN = 0.03
STANDARD_ERRORS = 2


def mixed(speeds: Mapping[Load, float]) -> float:
    """Tokens over the time that the mix of requests takes."""
    return harmonic_mean(list(speeds.values()), [load.share for load in speeds])


def mixed_speed(ledger: Ledger, variant: str, loads: list[Load] | None = None) -> float | None:
    """None unless the variant has a usable figure for every load."""
    wanted = loads or ledger.loads
    speeds = {load: speed for load in wanted if (speed := ledger.speed(variant, load))}
    return mixed(speeds) if len(speeds) == len(wanted) else None


def _error(ledger: Ledger, variant: str, loads: list[Load]) -> float:
    times = {load: load.share / (ledger.speed(variant, load) or 1) for load in loads}
    errors = (time * ledger.error(variant, load) for load, time in times.items())
    return math.hypot(*errors) / sum(times.values())


def _best(ledger: Ledger, loads: list[Load]) -> Best | None:
    speeds = {id: speed for id in ledger.variants if (speed := mixed_speed(ledger, id, loads))}
    if not speeds:
        return None
    winner = ledger.variants[max(speeds, key=lambda id: speeds[id])]

    def gain_over(rival: str | None) -> tuple[float | None, bool | None]:
        if rival is None or rival not in speeds:
            return None, None
        gain = speeds[winner.id] / speeds[rival] - 1
        noise = math.hypot(_error(ledger, winner.id, loads), _error(ledger, rival, loads))
        return round(100 * gain, 1), gain >= SMALLEST_GAIN and gain > STANDARD_ERRORS * noise

    off = gain_over(next((v.id for v in ledger.group(winner.id) if v.depth == 0), None))
    current = gain_over(next((v.id for v in ledger.variants.values() if v.current), None))
    return Best(
        variant=winner.id,
        label=winner.label,
        depth=winner.depth,
        speed=round(speeds[winner.id], 2),
        over_off_percent=off[0],
        beats_off=off[1],
        over_current_percent=current[0],
        beats_current=current[1],
    )


def gain_text(percent: float | None, is_real: bool | None) -> str:
    if percent is None:
        return "no figure"
    if not percent:
        return "the same"
    return f"{percent:+.1f}%" if is_real else f"no real difference ({percent:+.1f}%)"


def advises_change(best: Best) -> bool:
    """Also where the current settings failed or were quarantined."""
    return best.beats_current is not False


def _summary(best: Best | None) -> str:
    if best is None:
        return "No variant has a usable figure for every load."
    off = gain_text(best.over_off_percent, best.beats_off)
    current = gain_text(best.over_current_percent, best.beats_current)
    advice = "Use it." if advises_change(best) else "Keep the current settings."
    gains = f" Against off: {off}." if best.depth and best.beats_off is not None else ""
    gains += f" Against the current settings: {current}."
    return f"Fastest for the mix: {best.label}.{gains} {advice}"


def verdict(ledger: Ledger) -> Verdict:
    by_load = [
        best.model_copy(update={"input_tokens": load.input_tokens, "concurrency": load.concurrency})
        for load in ledger.loads
        if (best := _best(ledger, [load]))
    ]
    overall, simulated = _best(ledger, ledger.loads), ledger.spec.simulated_acceptance is not None
    label = "Simulated acceptance. " if simulated else ""
    return Verdict(
        summary=label + _summary(overall),
        simulated=simulated or None,
        overall=overall,
        by_load=by_load,
    )
