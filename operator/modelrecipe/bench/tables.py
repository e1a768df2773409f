"""A benchmark's evidence as rows, for the terminal, the page and CSV."""

import csv
import io

from modelrecipe.api.base import Json
from modelrecipe.api.evidence import BenchmarkStatus, Best, Speeds
from modelrecipe.bench.loads import describe
from modelrecipe.bench.verdict import gain_text

_FIGURES = [field.alias or name for name, field in Speeds.model_fields.items()]
_OF_A_CELL = ("inputTokens", "outputTokens", "concurrency", "state")


def cell_rows(status: BenchmarkStatus) -> list[Json]:
    variants = {variant.id: variant for variant in status.variants or ()}
    rows = []
    for cell in status.cells or ():
        variant, data = variants[cell.variant], cell.data()
        rows.append(
            {
                "variant": variant.label,
                "depth": variant.depth,
                **{key: data.get(key) for key in _OF_A_CELL},
                "stale": bool(cell.stale),
                "simulated": bool(cell.simulated),
                **{key: data.get("mean", {}).get(key) for key in _FIGURES},
                "runs": len(cell.runs or ()),
                "spreadPercent": cell.spread_percent,
                "message": cell.message,
                "id": variant.id,
                **variant.identity.model_dump(by_alias=True),
                "revision": variant.revision,
            }
        )
    return rows


def verdict_rows(status: BenchmarkStatus) -> list[dict[str, str]]:
    def row(load: str, best: Best) -> dict[str, str]:
        return {
            "load": load,
            "fastest": best.label,
            "tokens/s": f"{best.speed:.1f}" + (" (simulated)" if is_simulated else ""),
            "against off": gain_text(best.over_off_percent, best.beats_off),
            "against current": gain_text(best.over_current_percent, best.beats_current),
        }

    if status.verdict is None:
        return []
    overall, is_simulated = status.verdict.overall, status.verdict.simulated
    rows = [row(describe(b.input_tokens, b.concurrency), b) for b in status.verdict.by_load]
    return rows + ([row("the mix", overall)] if overall and len(rows) > 1 else [])


def figure_rows(status: BenchmarkStatus) -> list[dict[str, str]]:
    def shown(value: float | None, form: str = ".1f") -> str:
        return "" if value is None else format(value, form)

    return [
        {
            "variant": row["variant"],
            "load": describe(row["inputTokens"], row["concurrency"]),
            "state": ", ".join([row["state"], *(k for k in ("simulated", "stale") if row[k])]),
            "tokens/s/GPU": shown(row["tokensPerGPU"]),
            "tokens/s/user": shown(row["tokensPerUser"]),
            "first token ms": shown(row["firstTokenMs"]),
            "between tokens ms": shown(row["interTokenMs"], ".2f"),
            "accept length": shown(row["acceptLength"], ".2f"),
            "cache hits": shown(row["cacheHitRate"], ".0%"),
            "runs": str(row["runs"]),
            "spread %": shown(row["spreadPercent"]),
        }
        for row in cell_rows(status)
        if row["state"] != "Untested"
    ]


def as_csv(status: BenchmarkStatus) -> str:
    def text(value: object) -> object:
        value = " ".join(map(str, value)) if isinstance(value, list) else value
        is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
        return f"'{value}" if is_formula else value  # a model's wrong answer may be quoted here

    rows, output = cell_rows(status), io.StringIO()
    csv.writer(output).writerows([*rows[:1], *(map(text, row.values()) for row in rows)])
    return output.getvalue()
