"""Scratch recipes: made within the GPU budget, watched until they serve, and retired."""

from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, KIND, Json, seconds
from modelrecipe.api.reasons import Reason
from modelrecipe.bench.job import Service
from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.scene import Scene
from modelrecipe.bench.subject import Subject
from modelrecipe.bench.trials import Trial
from modelrecipe.plan import groups, pods
from modelrecipe.plan.draft import Changes, Obstacle
from modelrecipe.plan.history import Record, entries_of
from modelrecipe.plan.observed import Observed, condition, label, moment, name, owner, uid
from modelrecipe.plan.verdicts import PATIENCE

_SHORTAGES = (Reason.NO_ROOM, Reason.QUOTA_EXCEEDED, Reason.VOLUME_UNREACHABLE)


def lacks_room(recipe: Json) -> bool:
    return (condition(recipe, "Ready", "False") or {}).get("reason") in _SHORTAGES


def serving(observed: Observed, trial: Trial, ledger: Ledger) -> Service | None:
    """The recipe's workers, once all run its current revision. Notes what their checks found."""
    resource, workers = observed.resource, observed.pods(names.WORKER_POOL)
    revision = resource.get("status", {}).get("revision")
    entry = next((e for e in entries_of(observed) if e.revision.id == revision), None)
    # One that is leaving counts, since the Service may still send to it.
    live = [pod for pod in workers if pod["status"].get("phase") != "Failed"]
    is_whole = len(live) == resource["spec"]["replicas"] > 0 and all(
        pods.is_ready(pod) and label(pod, names.REVISION) == revision for pod in live
    )
    if not (entry and is_whole and condition(resource, "Ready")):
        return None
    report = entry.record.report
    if observed.scratch and report is None:
        return None
    ledger.note(trial.variant.id, revision=revision, **_findings(trial, entry.record))
    has_chat = report is None or report.has_chat
    return Service(
        name(resource),
        entry.revision,
        trial.settings,
        live,
        has_chat,
        observed.inventory.is_all_tainted,
    )


def _findings(trial: Trial, record: Record) -> Json:
    fault = record.report.fault if record.report else None
    if fault is None:
        return {"checks": "Passed" if trial.settings.recipe.spec.checks.default else "Unchecked"}
    if fault.reason == Reason.NOT_DRAFTING:
        return {"failed": True, "message": fault.message}
    return {"checks": "Wrong", "message": fault.message}


class Scratches:
    def __init__(self, changes: Changes, scene: Scene) -> None:
        self._changes, self._scene = changes, scene
        # One without an owner is a copy that somebody has made their own.
        self._existing = {name(found): found for found in filter(owner, scene.own.children(KIND))}
        self._made: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._existing or self._made)

    def _name(self, variant: str) -> str:
        benchmark = self._scene.own.resource
        suffix = names.digest(uid(benchmark), variant, self._changes.retry)
        return f"{name(benchmark)[: names.MAX_NAME - 9].rstrip('.-')}-{suffix}"

    def _holds_gpus(self, scratch: Json) -> bool:
        observed = self._scene.recipe(name(scratch))
        return bool(scratch["spec"]["replicas"] or (observed and any(groups.replicas(observed))))

    def may_run(self, trial: Trial, ledger: Ledger) -> bool:
        own, budget = self._name(trial.variant.id), ledger.spec.max_gpus
        holding = [key for key, found in self._existing.items() if self._holds_gpus(found)]
        if own in holding or not (holding := holding + self._made):
            return True
        gpus = {self._name(id): variant.identity.gpus for id, variant in ledger.variants.items()}
        return (
            budget is not None and sum(gpus.get(key, budget) for key in (own, *holding)) <= budget
        )

    def start(self, trial: Trial, subject: Subject, ledger: Ledger) -> Service | Obstacle:
        """An obstacle of the phase Failed ends the variant."""
        benchmark, own = self._scene.own.resource, self._name(trial.variant.id)
        labels = {names.BENCHMARK: name(benchmark)}
        labels |= {names.BORROWS: subject.recipe.name} if ledger.spec.borrow_gpu else {}
        metadata: Json = {"name": own, "namespace": subject.recipe.namespace, "labels": labels}
        if length := trial.variant.identity.simulated_acceptance:
            metadata["annotations"] = {names.SIMULATED: str(length)}
        wanted = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata}
        live = self._changes.ensure(wanted | {"spec": trial.spec | {"replicas": 1}})
        observed = live and self._scene.recipe(own)
        starting = Obstacle(Reason.STARTING, f"Starting {trial.variant.label}.", "Starting")
        if not (live and live["spec"]["replicas"] and observed):
            self._made.append(own)
            return starting
        return (
            serving(observed, trial, ledger) or self._why_not(observed, subject, ledger) or starting
        )

    def _why_not(self, observed: Observed, subject: Subject, ledger: Ledger) -> Obstacle | None:
        changes, scratch, rollout = self._changes, observed.resource, subject.recipe.spec.rollout
        if ready := condition(scratch, "Ready"):
            since = moment(ready["lastTransitionTime"])
            is_mute = not any(entry.record.report for entry in entries_of(observed))
            if is_mute and changes.has_passed(since + PATIENCE * changes.grace):
                message = "The outcome of its checks could not be read from its pod's log."
                return Obstacle(Reason.RUN_FAILED, message)
        if not (ready := condition(scratch, "Ready", "False")):
            return None
        since, failure = (
            moment(ready["lastTransitionTime"]),
            Obstacle(ready["reason"], ready["message"]),
        )
        if lacks_room(scratch):
            patience = since + seconds(rollout.placement_timeout)
            if ledger.spec.borrow_gpu and changes.has_passed(patience):
                return failure  # the recipe must not stay paused for nothing
            changes.poll(since)
            return Obstacle(ready["reason"], self._shortage(ready, subject, ledger), "Placing")
        # One that has served may come back from a crash, which a single cell can cause.
        has_served = any(entry.record.passed for entry in entries_of(observed))
        limit = seconds(rollout.startup_timeout)
        restarts = (
            pods.main_container(p).get("restartCount", 0) for p in observed.pods(names.WORKER_POOL)
        )
        is_hopeless = not has_served or max(restarts, default=0) > len(ledger.loads)
        if (condition(scratch, "Stalled") and is_hopeless) or changes.has_passed(since + limit):
            return failure
        return None

    def _shortage(self, ready: Json, subject: Subject, ledger: Ledger) -> str:
        gpu = subject.candidate.gpu
        hosts = subject.observed.inventory.hosts_of(gpu)
        holders = {
            f"the ModelRecipe {recipe}"
            if (recipe := label(pod, names.RECIPE))
            else f"the pod {name(pod)}"
            for pod in self._scene.neighbours
            if pod["spec"].get("nodeName") in hosts
            if any(
                gpu.resource in c["resources"].get("limits", ()) for c in pod["spec"]["containers"]
            )
        }
        if ready["reason"] != Reason.NO_ROOM:
            return str(ready["message"])
        held = ", ".join(sorted(holders)[:5]) or "pods of other namespaces"
        may_borrow = (
            not ledger.spec.borrow_gpu and f"the ModelRecipe {subject.recipe.name}" in holders
        )
        fix = (
            f"Free one, or set borrowGPU to pause {subject.recipe.name}"
            if may_borrow
            else "Free one"
        )
        return f"No {gpu.name} is free: held by {held} -- {fix}."

    def retire_the_rest(self) -> None:
        """Each stays until its pods are gone, so that the budget and the loan cover those too."""
        for key, scratch in self._existing.items():
            if (KIND, key) in self._changes.wanted:
                continue
            if scratch["spec"]["replicas"]:
                self._changes.patch(scratch, {"spec": {"replicas": 0}})
            elif not self._holds_gpus(scratch):
                self._changes.delete(scratch)
