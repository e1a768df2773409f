"""The one place where a pass's outcome becomes status."""

from dataclasses import dataclass, field

from modelrecipe.api import names
from modelrecipe.api.findings import Finding
from modelrecipe.api.reasons import Reason
from modelrecipe.api.status import PassedOver, Phase, Pin, Remark, Status
from modelrecipe.plan.conditions import Verdict, conditions
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry
from modelrecipe.plan.observed import timestamp
from modelrecipe.plan.options import Option
from modelrecipe.plan.pods import is_ready
from modelrecipe.plan.workers import Workers
from modelrecipe.render import objects
from modelrecipe.resolve.candidates import Recipe

MAX_FINDINGS = 50


@dataclass
class Outlook:
    """What a pass has found out."""

    chosen: Option | None = None
    running: Entry | None = None
    has_weights: bool = False
    unchecked: Obstacle | None = None
    """Why no target was chosen."""
    obstacle: Obstacle | None = None
    unrouted: Obstacle | None = None
    """Why the router that the spec asks for takes no traffic."""
    findings: list[Finding] | None = None
    """None while the Hub's answers are outstanding."""
    passed_over: list[PassedOver] = field(default_factory=list)
    pins: list[Pin] = field(default_factory=list)
    unplaced_since: float | None = None

    @property
    def desired(self) -> Entry | None:
        return self.chosen.entry if self.chosen else None


def _readiness(draft: Draft, workers: Workers, outlook: Outlook) -> tuple[Phase, Verdict]:
    desired, running = outlook.desired, outlook.running
    obstacle = outlook.unchecked or outlook.obstacle
    ready = sum(map(is_ready, workers.of(desired))) if desired else 0
    is_deployed = desired is not None and desired is running and desired is workers.deployed
    serves = is_deployed and draft.replicas and 0 < ready == len(workers.ready)
    if serves and not draft.observed.refusal:
        if unrouted := outlook.unrouted:
            return unrouted.phase, (False, unrouted.reason, unrouted.message)
        more = f" {obstacle.message}" if obstacle else ""
        return "Ready", (True, Reason.SERVING, f"{ready} of {draft.replicas} pods serve.{more}")
    if obstacle:
        older = running and running is not desired and any(map(is_ready, workers.of(running)))
        meanwhile = (
            f" Revision {running.revision.id} serves meanwhile." if running and older else ""
        )
        return obstacle.phase, (False, obstacle.reason, obstacle.message + meanwhile)
    if draft.recipe.spec.suspend:
        return "Suspended", (False, Reason.SUSPENDED, "spec.suspend is set.")
    if borrower := draft.observed.borrower:
        message = f"The workers pause until the RecipeBenchmark {borrower} ends or is deleted."
        return "Suspended", (False, Reason.LENT, message)
    if draft.replicas == 0:
        return "Suspended", (False, Reason.SCALED_TO_ZERO, "spec.replicas is 0.")
    message = "The engine is loading and proving its answers."
    return "Updating" if workers.ready else "Starting", (False, Reason.STARTING, message)


def _checked(outlook: Outlook) -> Verdict:
    if obstacle := outlook.unchecked:
        return (False if obstacle.needs_a_person else None), obstacle.reason, obstacle.message
    return True, Reason.PREFLIGHT_PASSED, "The preflight has passed."


def _downloaded(outlook: Outlook) -> Verdict:
    desired, obstacle = outlook.desired, outlook.unchecked or outlook.obstacle
    if desired and desired.revision.claim is None:
        return True, Reason.WEIGHTS_PROVIDED, "The weights are on your own volume, unverified."
    if desired and outlook.has_weights and (said := desired.record.download):
        return True, said.reason, said.message
    assert obstacle, "something keeps weights from being there"
    return (False if outlook.chosen else None), obstacle.reason, obstacle.message


def _preferred(outlook: Outlook) -> Verdict:
    if outlook.chosen is None:
        return None, Reason.RESOLVING, "No target is chosen."
    if not outlook.chosen.settings.candidate.target:
        return True, Reason.FIRST_CHOICE, f"{outlook.chosen.name} is the first choice."
    why = " ".join(f"{entry.target}: {entry.message}" for entry in outlook.passed_over)
    return False, Reason.FALLBACK, f"On {outlook.chosen.name}. {why}"[:2000]


def _speculation(recipe: Recipe, entry: Entry) -> str:
    if entry.revision.speculation is None:
        return "off"
    if recipe.scratch and recipe.scratch.simulated_acceptance:
        return f"{entry.revision.speculation} (simulated)"
    length = entry.record.report and entry.record.report.accept_length
    return f"{entry.revision.speculation} ({f'length {length:g}' if length else 'configured'})"


def _remarks(findings: list[Finding]) -> list[Remark]:
    errors_first = sorted(dict.fromkeys(findings), key=lambda finding: finding.severity)
    return [
        Remark(severity=finding.severity, code=finding.code, message=str(finding)[:1000])
        for finding in errors_first[:MAX_FINDINGS]
    ]


def summarize(draft: Draft, workers: Workers, outlook: Outlook) -> Status:
    recipe, previous = draft.recipe, draft.previous
    phase, ready = _readiness(draft, workers, outlook)
    desired, running = outlook.desired, outlook.running
    updated = workers.current(desired) if desired else []
    stalled = phase in ("Failed", "RolledBack")
    settled = sum(map(is_ready, updated)) == len(workers.live) == draft.replicas
    verdicts = {
        "Checked": _checked(outlook),
        "Downloaded": _downloaded(outlook),
        "Ready": ready,
        "PreferredTarget": _preferred(outlook),
    }
    # kstatus reads these two by their presence.
    if stalled:
        verdicts["Stalled"] = (True, *ready[1:])
    elif phase not in ("Ready", "Suspended") or not settled:
        verdicts["Reconciling"] = (True, *ready[1:])
    shown = running or desired
    host = f"{objects.service_name(recipe.name)}.{recipe.namespace}.svc"
    status = Status(
        observed_generation=draft.observed.resource["metadata"]["generation"],
        phase=phase,
        conditions=conditions(draft, previous.conditions, verdicts),
        target=outlook.chosen.name if outlook.chosen else previous.target,
        gpu=shown.revision.gpu if shown else None,
        model=shown.revision.model if shown else None,
        engine=shown.revision.engine if shown else None,
        speculation=_speculation(recipe, shown) if shown else None,
        revision=running.revision.id if running else None,
        endpoint=f"http://{host}:{objects.SERVICE_PORT}/v1" if running else None,
        served_names=shown.revision.served_names if shown else None,
        replicas=len(workers.live),
        ready_replicas=len(workers.ready),
        updated_replicas=len(updated),
        selector=names.selector(recipe.name, names.WORKER_POOL),
        findings=previous.findings
        if outlook.findings is None
        else _remarks(outlook.findings) or None,
        notes=running.record.report.notes or None if running and running.record.report else None,
        passed_over=outlook.passed_over or None,
        pins=outlook.pins or None,
        unplaced_since=timestamp(outlook.unplaced_since) if outlook.unplaced_since else None,
        handled_retry=draft.retry or None if outlook.chosen else previous.handled_retry,
    )
    _announce(draft, status, stalled)
    return status


def _announce(draft: Draft, status: Status, stalled: bool) -> None:
    """One Event for each change of cause."""
    before = {condition.type: condition for condition in draft.previous.conditions or ()}
    after = {condition.type: condition for condition in status.conditions or ()}
    edited = draft.previous.observed_generation != status.observed_generation
    ready, preferred = after["Ready"], after["PreferredTarget"]
    changed = (
        "Ready" not in before or before["Ready"].reason != ready.reason or (edited and stalled)
    )
    if changed and ready.reason not in _QUIET:
        occasion = (status.target, status.handled_retry, ready.last_transition_time)
        draft.event(
            ready.reason, ready.message, warning=ready.reason not in _GOOD, occasion=occasion
        )
    if preferred.status == "False" and status.target != draft.previous.target:
        occasion = (status.target, status.handled_retry, preferred.last_transition_time)
        draft.event(preferred.reason, preferred.message, warning=True, occasion=occasion)


_QUIET = (Reason.RESOLVING, Reason.PLACING, Reason.PULLING_IMAGE)
_GOOD = (
    Reason.DOWNLOADING,
    Reason.STARTING,
    Reason.SERVING,
    Reason.SUSPENDED,
    Reason.SCALED_TO_ZERO,
)
