"""Moves the workers to a revision without losing requests."""

import re

from modelrecipe.api.base import GROUP_KIND, Json
from modelrecipe.api.reasons import Reason
from modelrecipe.api.status import Phase
from modelrecipe.plan import groups, pods, room
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry
from modelrecipe.plan.observed import condition, created, name, uid
from modelrecipe.plan.workers import Workers
from modelrecipe.render import objects
from modelrecipe.render.objects import STRATEGIES, Strategy


def lack_of_room(draft: Draft, workers: Workers, entry: Entry, has_served: bool) -> Obstacle | None:
    """Why a pod of the deployed revision is unplaced or unmade."""
    if workers.workload is None or entry is not workers.deployed:
        return None
    if refusal := _refusal(draft, workers.workload, len(workers.current(entry))):
        # After a replacement has freed the quota, the ReplicaSet's own back-off delays the pod.
        is_patient = has_served and not entry.record.passed and not workers.ready
        return room.of_refusal(refusal, is_patient)
    return room.of_pods(draft, workers.current(entry))


def _refusal(draft: Draft, workload: Json, replicas: int) -> str | None:
    """Admission's answer, where pods are missing."""
    if workload["kind"] == GROUP_KIND:  # only its StatefulSets' Events tell
        if not groups.lacks_pods(draft.observed, workload):
            return None
        draft.poll(created(workload))
        own = f"{name(workload)}(-[0-9]+)?"
        refusals = draft.observed.events.get(uid(workload), ())
        events = (e for e in reversed(refusals) if e.get("reason") == "FailedCreate")
        return next((e["message"] for e in events if re.fullmatch(own, e["about"])), None)
    is_current = workload["status"].get("observedGeneration") == workload["metadata"]["generation"]
    refused = condition(workload, "ReplicaFailure") if is_current else None
    return refused.get("message") if refused and replicas < draft.replicas else None


def is_replacing(workers: Workers, entry: Entry) -> bool:
    return entry is workers.deployed and workers.strategy == STRATEGIES["replace"]


def _strategy(draft: Draft, workers: Workers, entry: Entry, is_full: bool) -> Strategy:
    outdated = workers.outdated(entry)
    if not outdated:
        # LeaderWorkerSet's extra group may hold the GPUs that a lasting one waits for.
        is_blocked = is_replacing(workers, entry) or (
            is_full and len(workers.live) > draft.replicas
        )
        is_unsettled = len(workers.ready) < len(workers.live)
        return "replace" if entry.revision.followers and is_blocked and is_unsettled else "surge"
    if not any(map(pods.is_ready, outdated)):
        return "clear"  # they serve nobody, and hold GPUs
    if entry.record.failure:  # so nothing that passed is guarded well enough to return to
        return "clear" if entry.revision.api_key else "surge"
    if draft.recipe.spec.rollout.on_full_pool == "Wait":
        return "surge"
    if is_replacing(workers, entry):
        return "replace"
    if not is_full or not workers.serve_on(entry.revision.gpu):
        return "surge"
    effect = "The only replica stops now" if len(workers.ready) == 1 else "One pod stops at a time"
    message = f"No {entry.revision.gpu} is spare for the update. {effect}."
    draft.event(Reason.REPLACING, message, warning=True, occasion=sorted(map(name, outdated)))
    return "replace"


def deploy(
    draft: Draft, workers: Workers, entry: Entry, *, has_weights: bool, is_full: bool
) -> None:
    recipe, revision = draft.recipe, entry.revision
    # Pods that run have their weights. No other may start without.
    replicas = draft.replicas if has_weights else min(draft.replicas, len(workers.ready))
    draft.ensure(objects.files(recipe, revision), mutable=False)
    strategy = _strategy(draft, workers, entry, is_full)
    if strategy == "replace" and workers.workload and workers.outdated(entry):
        # A replica that has no GPU would use up the one that may be unavailable.
        placed = sum(map(pods.is_placed, workers.live))
        settled = workers.workload["spec"]["replicas"] if is_replacing(workers, entry) else placed
        replicas = min(replicas, settled)
    draft.ensure(objects.workers(recipe, revision, replicas, strategy))
    if draft.replicas > 1:
        draft.ensure(objects.disruption_budget(recipe))


def pod_obstacle(draft: Draft, workers: Workers, entry: Entry) -> Obstacle | None:
    """Why a placed pod of the revision takes no traffic."""
    phase: Phase = "Updating" if workers.ready else "Starting"
    for pod in workers.current(entry):
        if pods.is_ready(pod) or not pods.is_placed(pod):
            continue
        if found := pods.trouble(pod, draft.observed.events.get(uid(pod), [])):
            is_final = found.is_crash and found.reason != Reason.WEIGHTS_MISSING
            return Obstacle(found.reason, found.message, "Failed" if is_final else phase)
        main = pods.main_container(pod)
        if main.get("started") and not main.get("ready") and entry.record.passed:
            return Obstacle(Reason.UNHEALTHY, f"{name(pod)} fails /health -- Read its log.", phase)
    return None
