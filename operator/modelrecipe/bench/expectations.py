"""Holds the current settings' figures against `expect`."""

from collections.abc import Iterator

from modelrecipe.api.benchmark import BenchmarkSpec, Expected
from modelrecipe.api.evidence import Cell, Variant
from modelrecipe.bench.loads import describe

# Each figure, and whether more of it is better.
_FIGURES = {
    "tokens_per_gpu": True,
    "tokens_per_user": True,
    "first_token_ms": False,
    "inter_token_ms": False,
}


def misses(spec: BenchmarkSpec, variant: Variant, cell: Cell) -> Iterator[str]:
    place, slack = describe(cell.input_tokens, cell.concurrency), spec.tolerance_percent / 100
    for expected in applicable(spec, variant, cell):
        if cell.mean is None or cell.state not in ("Measured", "SpeedOnly"):
            yield f"{place} is {cell.state.lower()}"
            return
        for field, more_is_better in _FIGURES.items():
            if (wanted := getattr(expected, field)) is None:
                continue
            seen = getattr(cell.mean, field)
            if seen < wanted * (1 - slack) if more_is_better else seen > wanted * (1 + slack):
                figure = Expected.model_fields[field].alias
                yield f"{figure} at {place} is {seen:.5g}, and {wanted:g} was expected"


def applicable(spec: BenchmarkSpec, variant: Variant, cell: Cell) -> list[Expected]:
    gpu = variant.identity.gpu.lower()
    return [
        expected
        for expected in spec.expect or ()
        if variant.current and any(getattr(expected, field) for field in _FIGURES)
        if (expected.gpu or gpu).lower() == gpu
        if expected.input_tokens in (None, cell.input_tokens)
        if expected.concurrency in (None, cell.concurrency)
    ]
