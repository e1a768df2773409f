"""The evidence of one benchmark: what each cell has shown, and what that is worth."""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean, stdev

from modelrecipe.api.benchmark import MAX_CELLS, MAX_RUNS, BenchmarkSpec, Sweep
from modelrecipe.api.evidence import BenchmarkStatus, Cell, Run, Speeds, State, Variant
from modelrecipe.bench.loads import Load

# Until repeats show otherwise, runs are taken to differ by this much.
ASSUMED_NOISE = 0.02
_ASSUMED_REPEATS = 2
_LEARNED = ("revision", "checks", "message", "failed", "done")


class Ledger:
    def __init__(
        self,
        spec: BenchmarkSpec,
        variants: Iterable[Variant],
        loads: list[Load],
        previous: BenchmarkStatus,
    ) -> None:
        self.spec, self.loads = spec, loads
        self.goal = (spec.sweep or Sweep()).goal
        self._earlier = {variant.id: variant for variant in previous.variants or ()}
        self.variants: dict[str, Variant] = {}
        for variant in variants:
            known = self._earlier.get(variant.id, variant)
            learned = {field: getattr(known, field) for field in _LEARNED}
            self.variants[variant.id] = variant.model_copy(update=learned)
        self._others = {(cell.variant, cell.load): cell for cell in previous.cells or ()}
        self._cells = {(id, load.id): _blank(id, load) for id in self.variants for load in loads}
        for key in self._cells:
            if key in self._others:
                self._cells[key] = self._others.pop(key)
            else:
                self.note(key[0], done=None)
        self._noise: float | None = None

    def cell(self, variant: str, load: Load) -> Cell:
        return self._cells[variant, load.id]

    def note(self, variant: str, **changes: object) -> None:
        self.variants[variant] = self.variants[variant].model_copy(update=changes)

    def amend(self, variant: str, load: Load, **changes: object) -> None:
        self._cells[variant, load.id] = self.cell(variant, load).model_copy(update=changes)
        self._noise = None

    def add(self, variant: str, load: Load, run: Run) -> None:
        self.amend(variant, load, runs=[*(self.cell(variant, load).runs or ()), run])

    def _goal_speeds(self, cell: Cell) -> list[float]:
        per_user = self.goal == "tokensPerUser"
        return [run.tokens_per_user if per_user else run.tokens_per_gpu for run in cell.runs or ()]

    def samples(self, variant: str, load: Load) -> list[float]:
        """The speeds that a verdict may rest on."""
        cell = self.cell(variant, load)
        is_void = cell.failure or self.variants[variant].checks == "Wrong"
        return [] if is_void else self._goal_speeds(cell)

    def speed(self, variant: str, load: Load) -> float | None:
        samples = self.samples(variant, load)
        return fmean(samples) if samples else None

    def error(self, variant: str, load: Load) -> float:
        """The standard error of a cell's mean, as a share of it."""
        if self._noise is None:  # pooled, since two or three runs say little of their own spread
            repeated = (self.samples(v, load) for v in self.variants for load in self.loads)
            spreads = [(len(speeds) - 1, _spread(speeds)) for speeds in repeated if speeds[1:]]
            spreads.append((_ASSUMED_REPEATS, ASSUMED_NOISE))
            weights, values = zip(*spreads, strict=True)
            self._noise = math.sqrt(fmean([value**2 for value in values], weights))
        samples = self.samples(variant, load)
        own = _spread(samples) if len(samples) > 2 else 0
        return max(self._noise, own) / math.sqrt(max(1, len(samples)))

    def group(self, variant: str) -> list[Variant]:
        """The variants that differ from it in depth alone, and itself."""
        serving = self.variants[variant].serving
        return [other for other in self.variants.values() if other.serving == serving]

    def cells(self) -> Iterator[Cell]:
        """Those of the grid, with their states and means."""
        for (variant, _), cell in self._cells.items():
            state, message = _state(self.variants[variant], cell)
            speeds = self._goal_speeds(cell)
            yield cell.model_copy(
                update={
                    "state": state,
                    "message": message,
                    "stale": None,
                    "simulated": bool(self.variants[variant].identity.simulated_acceptance) or None,
                    "mean": _mean(cell.runs) if cell.runs else None,
                    "spread_percent": round(100 * _spread(speeds), 2) if speeds[1:] else None,
                }
            )

    def stale(self) -> tuple[list[Variant], list[Cell]]:
        """Earlier evidence, the latest first, as far as status has room for it."""
        cells: list[Cell] = []
        runs = 0
        for cell in (cell for cell in self._others.values() if cell.runs):
            runs += len(cell.runs or ())
            if runs <= MAX_RUNS and len(cells) < MAX_CELLS:
                cells.append(cell.model_copy(update={"stale": True}))
        absent = dict.fromkeys(cell.variant for cell in cells if cell.variant not in self.variants)
        return [self._earlier[id].model_copy(update={"current": None}) for id in absent], cells


def _blank(variant: str, load: Load) -> Cell:
    return Cell(
        variant=variant,
        load=load.id,
        input_tokens=load.input_tokens,
        output_tokens=load.output_tokens,
        concurrency=load.concurrency,
    )


def _spread(speeds: list[float]) -> float:
    return stdev(speeds) / fmean(speeds)


def _state(variant: Variant, cell: Cell) -> tuple[State, str | None]:
    if variant.checks == "Wrong":
        return "Quarantined", variant.message
    if cell.failure or (variant.failed and not cell.runs):
        return "Failed", cell.failure or variant.message
    if not cell.runs:
        return "Untested", "It could not have won." if variant.done else None
    if variant.identity.simulated_acceptance:
        return "SpeedOnly", "Acceptance was simulated, so the answers were not valid."
    if variant.checks != "Passed":
        return "SpeedOnly", "The answers were not checked."
    if any(run.drafts is None for run in cell.runs):
        return "SpeedOnly", "The engine showed no counters, so the depth is unconfirmed."
    return "Measured", None


def _mean(runs: list[Run]) -> Speeds:
    means: dict[str, float | list[float]] = {}
    for field in Speeds.model_fields:
        values = [value for run in runs if (value := getattr(run, field)) is not None]
        if values and isinstance(values[0], list):
            means[field] = [round(fmean(column), 4) for column in zip(*values, strict=False)]
        elif values:
            means[field] = round(fmean(values), 4)
    return Speeds.model_validate(means)
