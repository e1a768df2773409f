"""The report's charts, as Plotly figures."""

import html
from collections.abc import Iterable
from statistics import fmean

from modelrecipe.api.base import Json

# Okabe and Ito's, which colour-blind readers can tell apart. Off is the black one.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31")
_DASHES = ("solid", "dash", "dot", "dashdot")
_TITLES = {
    "inputTokens": "prompt tokens",
    "concurrency": "requests in flight",
    "tokensPerUser": "tokens/s a user",
    "tokensPerGPU": "tokens/s a GPU",
}


class Charts:
    def __init__(self, rows: list[Json]) -> None:
        has_figures = [row for row in rows if row["runs"] and row["state"] != "Failed"]
        # Evidence of two identities never shares a chart.
        self._rows = [row for row in has_figures if not row["stale"]] or has_figures
        self._rows.sort(key=lambda row: row["depth"])
        self._variants = list(dict.fromkeys(row["id"] for row in self._rows))

    def _style(self, row: Json) -> Json:
        at = self._variants.index(row["id"])
        colour = _COLOURS[(at - 1) % len(_COLOURS)] if at else "#222222"
        is_wrong = row["state"] == "Quarantined"
        marks = [mark for mark in ("simulated", "stale") if row[mark]] + ["quarantined"] * is_wrong
        name = row["variant"] + (f" ({', '.join(marks)})" if marks else "")
        return {
            "name": html.escape(name),  # Plotly reads tags and links in text
            "mode": "lines+markers",
            "line": {"color": colour, "dash": _DASHES[max(0, at - 1) // len(_COLOURS) % 4]},
            "marker": {
                "color": colour,
                "size": 11 if is_wrong else 7,
                "symbol": "x" if is_wrong else "circle",
            },
        }

    def _by_variant(self, rows: Iterable[Json]) -> list[list[Json]]:
        grouped: dict[str, list[Json]] = {}
        for row in rows:
            grouped.setdefault(row["id"], []).append(row)
        return list(grouped.values())

    def speed(self, figure: str, along: str, beside: str) -> Json | None:
        """One line a variant. A menu picks among the values of `beside`."""
        choices = sorted({row[beside] or 0 for row in self._rows})
        ticks = [str(tick or "trace") for tick in sorted({row[along] or 0 for row in self._rows})]
        traces, shown_by = [], []
        for choice in choices:
            for rows in self._by_variant(r for r in self._rows if (r[beside] or 0) == choice):
                speeds = {str(row[along] or "trace"): row[figure] for row in rows}
                style = self._style(rows[0])
                if len(ticks) == 1:
                    hatch = {"shape": "x" if rows[0]["state"] == "Quarantined" else ""}
                    marker = {"color": style["marker"]["color"], "pattern": hatch}
                    style = {"type": "bar", "name": style["name"], "marker": marker}
                values = [speeds.get(tick) for tick in ticks]  # no line crosses an untested cell
                traces.append(style | {"x": ticks, "y": values, "visible": choice == choices[0]})
                shown_by.append(choice)
        buttons = [
            {
                "label": f"{_TITLES[beside]}: {choice}",
                "method": "restyle",
                "args": [{"visible": [choice == other for other in shown_by]}],
            }
            for choice in choices
        ]
        menu = {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.02, "yanchor": "bottom"}
        layout = _layout(_TITLES[along], _TITLES[figure])
        layout["updatemenus"] = [menu] if any(choices) else []
        return {"data": traces, "layout": layout} if traces else None

    def acceptance(self) -> Json | None:
        traces = []
        for rows in self._by_variant(row for row in self._rows if row["acceptByPosition"]):
            columns = zip(*(row["acceptByPosition"] for row in rows), strict=False)
            rates = [fmean(column) for column in columns]
            positions = [str(at + 1) for at in range(len(rates))]
            traces.append(self._style(rows[0]) | {"x": positions, "y": rates})
        layout = _layout("position in the draft", "drafts accepted this far")
        layout["yaxis"] |= {"tickformat": ".0%", "range": [0, 1.02]}
        return {"data": traces, "layout": layout} if traces else None


def _layout(x: str, y: str) -> Json:
    return {
        "xaxis": {"title": {"text": x}, "type": "category", "showgrid": False},
        "yaxis": {"title": {"text": y}, "rangemode": "tozero", "gridcolor": "#e4e4e4"},
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "margin": {"l": 60, "r": 10, "t": 45, "b": 50},
        "height": 380,
        "showlegend": True,
        "hovermode": "x unified",
    }
