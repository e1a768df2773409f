"""Conditions, which both resources report alike."""

from collections.abc import Iterable

from modelrecipe.api.status import Condition
from modelrecipe.plan.draft import Changes
from modelrecipe.plan.observed import timestamp

# Whether it holds (None: unknown), the reason and the message.
Verdict = tuple[bool | None, str, str]


def conditions(
    draft: Changes, previous: Iterable[Condition] | None, verdicts: dict[str, Verdict]
) -> list[Condition]:
    earlier: dict[tuple[str, str], str] = {
        (c.type, c.status): c.last_transition_time for c in previous or ()
    }
    words = {True: "True", False: "False", None: "Unknown"}
    return [
        Condition.model_validate(
            {
                "type": kind,
                "status": words[holds],
                "reason": reason,
                "message": message,
                "lastTransitionTime": earlier.get((kind, words[holds]), timestamp(draft.now)),
                "observedGeneration": draft.observed.resource["metadata"]["generation"],
            }
        )
        for kind, (holds, reason, message) in verdicts.items()
    ]
