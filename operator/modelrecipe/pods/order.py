"""What a download Job is told, and what it tells back."""

from pydantic import Field

from modelrecipe.api.base import Model
from modelrecipe.api.installation import HubAccess
from modelrecipe.hub.layout import Part

ORDER_VARIABLE = "MODELRECIPE_ORDER"


class Order(Model):
    parts: list[Part] = Field(default_factory=list)
    keep: list[str] | None = None
    """Prune all our directories but these first. None: prune nothing."""
    survey: bool = False
    """Print what the volume holds."""
    hub: HubAccess = Field(default_factory=HubAccess)


class Progress(Model):
    """A line of the Job's log."""

    done: int
    total: int
    rate: int

    @property
    def seconds_left(self) -> int | None:
        return max(0, self.total - self.done) // self.rate if self.rate else None


class Outcome(Model):
    """The Job's termination message."""

    reason: str
    message: str


class Holding(Model):
    """A line of a survey."""

    directory: str
    size: int
    complete: bool
