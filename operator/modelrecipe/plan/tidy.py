"""Removes the children that a pass no longer wants."""

from modelrecipe.api import names
from modelrecipe.api.worker import Cache
from modelrecipe.plan import claims
from modelrecipe.plan.draft import Draft
from modelrecipe.plan.history import Entry
from modelrecipe.plan.observed import condition, is_leaving, label, name
from modelrecipe.plan.options import Option
from modelrecipe.plan.workers import Workers

_DISPOSABLE = ("Job", "ConfigMap", "ControllerRevision", "PodDisruptionBudget")
_OF_THE_ROUTER = ("Deployment", "Service", "RoleBinding", "Role", "ServiceAccount", "ConfigMap")


def _weights_on_show(draft: Draft, chosen: Option | None) -> str | None:
    """A finished download stays, unless its pod would hold up its claim's deletion."""
    claim = draft.observed.claim(chosen.claim) if chosen and chosen.claim else None
    entry = chosen.entry if chosen and claim and not is_leaving(claim) else None
    return entry.record.weights if entry else None


def children(draft: Draft, workers: Workers, kept: list[Entry], chosen: Option | None) -> None:
    # The workload's own may be lost from the history, and its next pod still needs the files.
    revisions = {entry.revision.id for entry in kept} | {workers.revision or ""}
    revisions |= {label(pod, names.REVISION) or "" for pod in workers.live}
    on_show = _weights_on_show(draft, chosen)
    for child in (child for kind in _DISPOSABLE for child in draft.observed.children(kind)):
        if label(child, names.POOL) == names.ROUTER_POOL:
            continue
        if child["kind"] != "Job":
            is_needed = label(child, names.REVISION) in revisions
        elif chosen is None:  # a typo in the spec does not interrupt a download
            is_needed = not condition(child, "Complete")
        else:
            is_needed = on_show is not None and label(child, names.WEIGHTS) == on_show
        if not is_needed and (child["kind"], name(child)) not in draft.wanted:
            draft.delete(child)


def router(draft: Draft) -> None:
    """What its pods use stays until they have finished their requests."""
    has_pods = bool(draft.observed.pods(names.ROUTER_POOL))
    for child in (child for kind in _OF_THE_ROUTER for child in draft.observed.children(kind)):
        kind, is_own = child["kind"], label(child, names.POOL) == names.ROUTER_POOL
        is_replaced = kind == "ConfigMap" and draft.recipe.spec.frontend.is_routed
        is_free = kind == "Deployment" or is_replaced or not has_pods
        if is_own and is_free and (kind, name(child)) not in draft.wanted:
            draft.delete(child)


def retention(draft: Draft, options: list[Option]) -> None:
    """Claims are never deleted here: one that is not retained goes with its recipe."""
    for claim in draft.observed.labelled.get("PersistentVolumeClaim", ()):
        caches = (option.cache for option in options if option.claim == name(claim))
        cache = next(caches, draft.recipe.spec.cache or Cache())
        claims.set_retention(draft, claim, cache.retain is not False)
