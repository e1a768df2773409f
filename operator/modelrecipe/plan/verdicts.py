"""Records whether the deployed revision has passed or failed."""

from contextlib import suppress

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import Json, seconds
from modelrecipe.api.reasons import Reason
from modelrecipe.plan import groups, pods
from modelrecipe.plan.draft import Draft
from modelrecipe.plan.history import Entry, History, Report
from modelrecipe.plan.observed import created, label, moment, name, uid
from modelrecipe.plan.workers import Workers
from modelrecipe.pods.launcher.config import REPORT_PREFIX
from modelrecipe.pods.order import Outcome

# How many grace periods a missing image or Secret gets to turn up.
PATIENCE = 4


def judge(draft: Draft, history: History, workers: Workers) -> None:
    _notice_lost_weights(draft, history, workers)
    retried = [e for e in history.entries if e.record.failure and e.record.retry != draft.retry]
    for entry in retried:
        for pod in workers.of(entry):
            draft.delete(pod)  # their old crashes would fail it again
        entry.note(failure=None, retried_at=draft.now)
    deployed = workers.deployed
    # A pod can pass just after an edit has outdated it. The deployed revision passes last.
    passing = [e for e in history.entries if e is not deployed and not e.record.passed]
    for entry in passing + ([deployed] if deployed and deployed not in retried else []):
        if ready := [pod for pod in workers.of(entry) if pods.is_ready(pod)]:
            _mark_passed(draft, history, entry, ready)
    if deployed is None or deployed in retried:
        return
    crashed = [
        pod
        for pod in workers.leaving
        if label(pod, names.REVISION) == deployed.revision.id and groups.crashed_before_leaving(pod)
        if groups.crashed_at(pod) > (deployed.record.retried_at or 0) and not deployed.record.passed
    ]
    unready = [
        pod for pod in workers.of(deployed) if pods.is_placed(pod) and not pods.is_ready(pod)
    ]
    for pod in sorted(crashed + unready, key=groups.crashed_at):
        if deployed.record.passed:
            _restart_if_hung(draft, pod)
        elif not deployed.record.failure and (failure := _failure(draft, history, pod)):
            deployed.note(failure=failure, retry=draft.retry)


def lacks_weights(pod: Json) -> bool:
    container = pods.main_container(pod)
    said = pods.outcome(pods.last_exit(container))
    return bool(
        said and said.reason == Reason.WEIGHTS_MISSING and "running" not in container["state"]
    )


def _notice_lost_weights(draft: Draft, history: History, workers: Workers) -> None:
    suspects = [*workers.live, *filter(groups.crashed_before_leaving, workers.leaving)]
    entries = (history.by_id(label(p, names.REVISION)) for p in suspects if lacks_weights(p))
    lost = {entry.record.weights for entry in entries if entry} - {None}
    for job in draft.observed.children("Job"):
        if label(job, names.WEIGHTS) in lost:
            draft.delete(job)
    for entry in (entry for entry in history.entries if entry.record.weights in lost):
        entry.note(weights=None, download=None)


def _mark_passed(draft: Draft, history: History, entry: Entry, ready: list[Json]) -> None:
    last = next(iter(history.passed), None)
    if entry is not last:
        entry.note(passed=(last.record.passed if last else 0) + 1, failure=None)
    lines = (line for pod in ready for line in draft.observed.logs.get(name(pod), "").splitlines())
    for line in (line for line in lines if line.startswith(REPORT_PREFIX)):
        with suppress(ValidationError):  # the engine writes to this log too
            report = Report.model_validate_json(line.removeprefix(REPORT_PREFIX))
            notes = [note[:400] for note in report.notes[:8]]
            entry.note(report=report.model_copy(update={"notes": notes}))
    if draft.recipe.scratch and entry.record.report is None:  # its benchmark waits for that
        draft.poll(pods.placed_at(ready[0]))


def _failure(draft: Draft, history: History, pod: Json) -> Outcome | None:
    found = pods.trouble(pod, draft.observed.events.get(uid(pod), []))
    if found and found.reason == Reason.WEIGHTS_MISSING:
        return None
    since, limit = pods.placed_at(pod), draft.recipe.spec.rollout.startup_timeout
    # An update may have stopped the only replica for this pod, so it is not given hours.
    hurried = found and history.passed and found.reason != Reason.SIDECAR_CRASHED
    if found and (found.is_crash or (hurried and draft.has_passed(since + PATIENCE * draft.grace))):
        return Outcome(reason=found.reason, message=found.message)
    if "running" not in pods.main_container(pod)["state"]:
        draft.poll(created(pod))
    if not draft.has_passed(since + seconds(limit)):
        return None
    message = (
        f"No pod passed its checks in {limit} -- Read its log, or raise rollout.startupTimeout."
    )
    return Outcome(
        reason=found.reason if found else Reason.STARTUP_TIMEOUT,
        message=found.message if found else message,
    )


def _restart_if_hung(draft: Draft, pod: Json) -> None:
    container = pods.main_container(pod)
    if (running := container["state"].get("running")) and not container.get("started"):
        limit = seconds(draft.recipe.spec.rollout.startup_timeout)
        if draft.has_passed(moment(running["startedAt"]) + limit):
            draft.delete(pod)
