"""One self-contained HTML page about a benchmark."""

from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

from modelrecipe.api.base import Json
from modelrecipe.api.evidence import BenchmarkStatus
from modelrecipe.bench import tables
from modelrecipe.bench.charts import Charts
from modelrecipe.bench.loads import describe


def _grid(rows: list[Json]) -> tuple[list[str], dict[str, dict[str, Json]]]:
    """The loads, and each variant's cells by load."""
    by_variant: dict[str, dict[str, Json]] = {}
    for row in sorted(rows, key=lambda row: row["depth"]):
        load = describe(row["inputTokens"], row["concurrency"])
        by_variant.setdefault(row["id"], {}).setdefault(load, row)
    return list(dict.fromkeys(load for cells in by_variant.values() for load in cells)), by_variant


def page(benchmark: Json, status: BenchmarkStatus) -> str:
    rows, spec = tables.cell_rows(status), benchmark["spec"]
    goal = spec.get("sweep", {}).get("goal", "tokensPerUser")
    charts = Charts(rows)
    template = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    winners = status.verdict.by_load if status.verdict else ()
    return environment.from_string(template).render(
        name=benchmark["metadata"]["name"],
        spec=spec,
        status=status,
        ready=next((c for c in status.conditions or () if c.type == "Ready"), None),
        simulated=any(row["simulated"] for row in rows),
        goal=goal,
        verdict=tables.verdict_rows(status),
        figures=tables.figure_rows(status),
        grids={
            "Evidence": _grid([row for row in rows if not row["stale"]]),
            "Stale evidence": _grid([row for row in rows if row["stale"]]),
        },
        winners={(b.variant, describe(b.input_tokens, b.concurrency)) for b in winners},
        notes=list(
            dict.fromkeys(
                (r["variant"], r["message"])
                for r in rows
                if r["message"] and r["state"] != "Untested"
            )
        ),
        charts={
            "context": charts.speed(goal, "inputTokens", "concurrency"),
            "concurrency": charts.speed("tokensPerGPU", "concurrency", "inputTokens"),
            "acceptance": charts.acceptance(),
        },
        plotly=get_plotlyjs(),
    )
