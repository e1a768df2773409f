"""What one pass over a benchmark knows of the cluster."""

from collections.abc import Callable
from dataclasses import dataclass

from modelrecipe.api.base import Json
from modelrecipe.plan.observed import Observed


@dataclass(frozen=True)
class Scene:
    own: Observed
    """The benchmark and its children."""
    recipe: Callable[[str], Observed | None]
    """Any recipe of the namespace, by name."""
    rivals: list[Json]
    """All benchmarks of the same recipe."""
    neighbours: list[Json]
    """The namespace's pods. Listed only while a scratch recipe has no room."""
