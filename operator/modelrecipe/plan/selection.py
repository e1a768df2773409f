"""Chooses among a recipe's targets."""

from dataclasses import dataclass

from modelrecipe.api.reasons import Reason
from modelrecipe.api.status import PassedOver
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import History
from modelrecipe.plan.options import Option, Options
from modelrecipe.plan.pods import is_placed
from modelrecipe.plan.prepare import probe_has_room
from modelrecipe.plan.workers import Workers


@dataclass(frozen=True)
class Choice:
    option: Option | None = None
    obstacle: Obstacle | None = None
    waiting: tuple[Option, ...] = ()
    """No target has room, and the first of these that gets some will do."""


class Selection:
    def __init__(self, draft: Draft, options: Options, history: History, workers: Workers) -> None:
        self._draft, self._options, self._history, self._workers = draft, options, history, workers
        previous = draft.previous
        self._is_retry = draft.retry != (previous.handled_retry or "")
        earlier = () if self._is_retry else previous.passed_over or ()
        self._without_room = {entry.target: entry for entry in earlier if entry.key}
        self._home = self._find_home()
        for option in options.ranked:
            if self.lacks_room(option) and self._has_found_room(option):
                del self._without_room[option.name]
                self._home = option
                break

    def _find_home(self) -> Option | None:
        """The target that the recipe stays on."""
        draft, ranked = self._draft, self._options.ranked
        edited = (
            draft.previous.observed_generation != draft.observed.resource["metadata"]["generation"]
        )
        good = next(iter(self._history.passed), None)
        if self._is_retry or (edited and not good):
            return None
        by_name = (option for option in ranked if option.name == draft.previous.target)
        by_gpu = (o for o in ranked if good and o.settings.setup.gpu.name == good.revision.gpu)
        return next(by_name, None) or next(by_gpu, None)

    def _has_found_room(self, option: Option) -> bool:
        if option.entry is None:
            return False
        placed = any(is_placed(pod) for pod in self._workers.of(option.entry))
        return placed or probe_has_room(self._draft, option.entry.revision)

    def lacks_room(self, option: Option) -> bool:
        entry = self._without_room.get(option.name)
        return entry is not None and entry.key == option.key and self._draft.replicas > 0

    def found_no_room(self, key: str) -> bool:
        return any(o.key == key and self.lacks_room(o) for o in self._options.ranked)

    def pass_over(self, option: Option, shortage: Obstacle) -> None:
        self._without_room[option.name] = PassedOver(
            target=option.name, reason=shortage.reason, message=shortage.message, key=option.key
        )

    def _is_set_aside(self, option: Option) -> bool:
        """It has failed, where another target of the same spec has passed."""
        failed = option.entry is not None and option.entry.record.failure is not None
        return failed and any(o.entry and o.entry.record.passed for o in self._options.ranked)

    def choose(self) -> Choice:
        home, ranked = self._home, self._options.ranked
        # A mistake in the serving target's settings must not move the model elsewhere.
        if home and home.is_refused and self._history.passed and self._draft.recipe.spec.targets:
            return Choice(obstacle=_refusal([home]))
        usable = [o for o in ranked if not o.is_refused and not self._is_set_aside(o)]
        if not usable:
            return Choice(obstacle=_refusal(ranked))
        for option in sorted(usable, key=lambda option: option is not home):
            if option.awaits_the_hub:
                return Choice(obstacle=Obstacle(Reason.RESOLVING, "Asking the Hub.", "Checking"))
            if option.errors:
                return Choice(
                    obstacle=Obstacle(option.errors[0].code, str(option.errors[0]), "Checking")
                )
            if not self.lacks_room(option):
                return Choice(option)
        shown = next(
            (o for o in usable if o.entry and o.entry is self._workers.deployed), usable[0]
        )
        entry = self._without_room[shown.name]
        message = f"Waiting for room on {' or '.join(o.name for o in usable)}. {entry.message}"
        return Choice(shown, Obstacle(entry.reason, message, "Placing"), tuple(usable))

    def passed_over(self, choice: Choice) -> list[PassedOver]:
        """Why each target before the chosen one is not in use, and each that found no room."""
        order = self._options.in_recipe_order
        automatic = not self._draft.recipe.spec.targets
        end = order.index(choice.option) if choice.option and not automatic else len(order)
        explained = (
            self._without_room.get(option.name) if not option.errors else None for option in order
        )
        entries = [
            without_room or (self._why_not(option, choice) if index < end else None)
            for (index, option), without_room in zip(enumerate(order), explained, strict=True)
        ]
        in_use = choice.option.name if choice.option and not choice.waiting else None
        return [entry for entry in entries if entry and entry.target != in_use]

    def _why_not(self, option: Option, choice: Choice) -> PassedOver | None:
        def because(reason: str, message: str) -> PassedOver:
            return PassedOver(target=option.name, reason=reason, message=message)

        if option.awaits_the_hub:
            earlier = self._draft.previous.passed_over or ()
            return next((entry for entry in earlier if entry.target == option.name), None)
        if option.errors:
            return because(option.errors[0].code, str(option.errors[0]))
        if (
            option.entry
            and (failure := option.entry.record.failure)
            and option is not choice.option
        ):
            return because(failure.reason, failure.message)
        if choice.option is None or not self._draft.recipe.spec.targets:
            return None
        if not self._draft.observed.inventory.offers(gpu := option.settings.setup.gpu):
            return because(Reason.NO_ROOM, f"The cluster has no {gpu.name} node.")
        return because(Reason.FALLBACK, f"The recipe stays on {choice.option.name} until a retry.")


def _refusal(options: list[Option]) -> Obstacle:
    errors = [finding for option in options for finding in option.errors]
    distinct = list(dict.fromkeys(map(str, errors)))
    more = f" ({len(distinct) - 1} more in status.findings)" if len(distinct) > 1 else ""
    return Obstacle(errors[0].code, distinct[0] + more)
