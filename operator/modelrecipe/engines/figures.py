"""Live figures from engines' Prometheus text."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from prometheus_client.parser import text_string_to_metric_families

from modelrecipe.engines.base import Metrics


@dataclass(frozen=True)
class Figures:
    """Over all pods. None means no data, which is never shown as zero."""

    generated: float
    running: float
    queued: float
    kv_use: float | None
    accept_rate: float | None
    accept_length: float | None
    """Tokens a step, the model's own included."""
    accept_by_position: list[float]


def figures(names: Metrics, pages: Iterable[str]) -> Figures:
    series: dict[str | None, list[float]] = defaultdict(list)
    positions: dict[int, float] = defaultdict(float)
    for family in (family for page in pages for family in text_string_to_metric_families(page)):
        for sample in family.samples:
            if sample.labels.get("tp_rank", "0") != "0":
                continue  # every rank of a group repeats the same figures
            series[sample.name].append(sample.value)
            if sample.name == names.accepted_by_position:
                positions[int(sample.labels["position"])] += sample.value

    def total(name: str | None) -> float:
        return sum(series[name])

    drafts, drafted, accepted = map(total, (names.drafts, names.drafted, names.accepted))
    rate, length = (
        (accepted / drafted, 1 + accepted / drafts) if drafted and drafts else (None, None)
    )
    # SGLang has gauges of its last steps, which read 0 before any traffic.
    if lengths := [value for value in series[names.accept_length] if value]:
        rate, length = total(names.accept_rate) / len(lengths), fmean(lengths)
    return Figures(
        generated=total(names.generated),
        running=total(names.running),
        queued=total(names.queued),
        kv_use=fmean(series[names.kv_use]) if series[names.kv_use] else None,
        accept_rate=rate,
        accept_length=length,
        accept_by_position=[positions[at] / drafts for at in sorted(positions) if drafts],
    )
