"""Makes a revision ready to run: its claim, its weights and its image."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import Json, readable
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import Cache
from modelrecipe.hub import layout
from modelrecipe.plan import claims, pods, room
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry, History
from modelrecipe.plan.observed import condition, created, label, moment, name, owner, uid
from modelrecipe.plan.verdicts import PATIENCE, lacks_weights
from modelrecipe.plan.workers import Workers
from modelrecipe.pods.order import Order, Outcome, Progress
from modelrecipe.render import jobs
from modelrecipe.render.revision import Revision

PROGRESS_SECONDS = 10
PROGRESS_STEP = 5

_CLEARS_BY_ITSELF = (
    Reason.DOWNLOAD_STALLED,
    Reason.HUB_UNREACHABLE,
    Reason.TOKEN_SECRET_MISSING,
    Reason.TOKEN_KEY_MISSING,
)


@dataclass(frozen=True)
class Preparation:
    has_weights: bool
    obstacle: Obstacle | None = None
    """What keeps the revision from being deployed."""


def _probe(draft: Draft, revision: Revision) -> Json:
    return jobs.pull_job(draft.recipe, revision, None, draft.retry)


def probe_has_room(draft: Draft, revision: Revision) -> bool:
    job = draft.observed.child("Job", name(_probe(draft, revision)))
    pod = job and draft.observed.pod_of(job)
    return bool(job and (condition(job, "Complete") or (pod and pods.is_placed(pod))))


def await_room(draft: Draft, revision: Revision, cache: Cache) -> None:
    """Leave a pod with the scheduler that asks for what a worker would."""
    if revision.claim:
        claims.ensure(draft, revision, cache)
    _run(draft, _probe(draft, revision))


def directories(revisions: Iterable[Revision]) -> list[str]:
    used = set()
    for revision in revisions:
        used |= {f"{layout.COMPILED}/{revision.compiled}", *(p.snapshot for p in revision.parts)}
    return sorted(used)


def latest_progress(log: str) -> Progress | None:
    for line in reversed(log.splitlines()):
        try:
            return Progress.model_validate_json(line)
        except ValidationError:
            continue
    return None


def _has_succeeded(draft: Draft, job: Json) -> bool:
    """The container says so before its Job does, which a mesh's sidecar can keep from ending."""
    pod = draft.observed.pod_of(job)
    ended = pod and pods.main_container(pod)["state"].get("terminated")
    return bool(condition(job, "Complete") or (ended and ended["exitCode"] == 0))


def _run(draft: Draft, wanted: Json) -> Json | None:
    job = draft.ensure(wanted, mutable=False)
    if job and condition(job, "Failed"):  # only an outside limit fails our Jobs
        if draft.has_passed(created(job) + draft.grace):
            draft.delete(job)
        return None
    return job


def _job_trouble(draft: Draft, job: Json, phase: Obstacle) -> Obstacle | None:
    pod = draft.observed.pod_of(job)
    if pod is None or not pods.is_placed(pod):
        return room.of_job(draft, job)
    found = pods.trouble(pod, draft.observed.events.get(uid(pod), []))
    if found is None:
        if "running" not in pods.main_container(pod)["state"]:
            draft.poll(created(pod))
        return None
    is_final = found.reason not in _CLEARS_BY_ITSELF and (
        found.is_crash or draft.has_passed(pods.placed_at(pod) + PATIENCE * draft.grace)
    )
    return Obstacle(found.reason, found.message, "Failed" if is_final else phase.phase)


class Preparer:
    def __init__(
        self, draft: Draft, history: History, workers: Workers, kept: Callable[[], list[Entry]]
    ) -> None:
        self._draft, self._history, self._workers, self._kept = draft, history, workers, kept

    def prepare(self, entry: Entry, cache: Cache) -> Preparation:
        draft, revision = self._draft, entry.revision
        if revision.claim is None:
            obstacle = claims.await_claims(draft, cache, revision.volumes, None)
            return Preparation(True, obstacle or self._pull(entry, False, True))
        claim = claims.ensure(draft, revision, cache)
        if isinstance(claim, Obstacle):
            return Preparation(False, claim)
        # A new ReadWriteOnce volume settles where its first pod does, which must be by a free GPU.
        must_place = (
            jobs.is_single_node(revision)
            and not claims.has_a_place(claim)
            and draft.replicas > 0
            and not self._workers.serve_on(revision.gpu)
        )
        weights = None
        if not must_place or probe_has_room(draft, revision):
            weights = self._weights(entry, cache, uid(claim))
        has_weights = entry.record.weights == jobs.weights_id(revision, uid(claim))
        pulling = self._pull(entry, must_place, has_weights)
        provisioning = None if has_weights else claims.provisioning_trouble(draft, claim)
        troubles = [o for o in (provisioning, weights, pulling) if o]
        if must_place and not troubles and not has_weights:
            troubles = [Obstacle(Reason.PLACING, f"Looking for room on {revision.gpu}.", "Placing")]
        routine = (Reason.DOWNLOADING, Reason.PULLING_IMAGE)
        return Preparation(
            has_weights, min(troubles, key=lambda o: o.reason in routine, default=None)
        )

    def _pull(self, entry: Entry, must_place: bool, has_weights: bool) -> Obstacle | None:
        draft, revision, deployed = self._draft, entry.revision, self._workers.deployed
        if draft.replicas == 0 or (entry is deployed and has_weights):
            return None
        wanted = _probe(draft, revision)
        holds_gpu = must_place or draft.observed.child("Job", name(wanted)) is not None
        if not holds_gpu:
            gpu = draft.observed.inventory.find(revision.gpu)
            hosts = draft.observed.inventory.hosts_of(gpu) if gpu else []
            wanted = jobs.pull_job(draft.recipe, revision, hosts, draft.retry)
            overlaps = (
                not has_weights or self._workers.ready or draft.observed.child("Job", name(wanted))
            )
            if (
                not hosts
                or not overlaps
                or (deployed and deployed.revision.image == revision.image)
            ):
                return None
        job = _run(draft, wanted)
        if job and _has_succeeded(draft, job):
            return None
        pulling = Obstacle(Reason.PULLING_IMAGE, f"Pulling {revision.image}.", "Downloading")
        pod = job and draft.observed.pod_of(job)
        found = job and _job_trouble(draft, job, pulling)
        if pod and pods.is_placed(pod):
            return found or pulling
        if holds_gpu:
            return found or Obstacle(
                Reason.PLACING, f"Looking for room on {revision.gpu}.", "Placing"
            )
        return None if found else pulling  # a pull that cannot be placed only loses its head start

    def _weights(self, entry: Entry, cache: Cache, claim_uid: str) -> Obstacle | None:
        draft, revision = self._draft, entry.revision
        weights = jobs.weights_id(revision, claim_uid)
        if twin := next((e for e in self._history.entries if e.record.weights == weights), None):
            entry.note(weights=weights, download=twin.record.download)
            return None
        if draft.recipe.spec.suspend:  # on ReadWriteOnce, a download would wake the GPU pool
            return Obstacle(Reason.SUSPENDED, "spec.suspend is set.", "Suspended")
        order = Order(
            parts=revision.parts, keep=self._keep(entry, cache), hub=draft.installation.hub
        )
        wanted = jobs.download_job(
            draft.recipe,
            revision,
            draft.installation,
            order,
            weights + draft.retry,
            draft.observed.inventory.is_all_tainted,
        )
        wanted["metadata"]["labels"] |= {names.WEIGHTS: weights}
        job = None if self._must_wait(name(wanted), claim_uid) else _run(draft, wanted)
        size = f" ({readable(revision.size)})" if revision.size else ""
        downloading = Obstacle(
            Reason.DOWNLOADING, f"Downloading {revision.model}{size}.", "Downloading"
        )
        if job is None or any(
            w.verb == "delete" and name(w.body) == name(job) for w in draft.writes
        ):
            return downloading
        pod = draft.observed.pod_of(job)
        if _has_succeeded(draft, job):
            said = pod and pods.outcome(pods.last_exit(pods.main_container(pod)))
            done = Outcome(reason=Reason.WEIGHTS_VERIFIED, message="The download has finished.")
            entry.note(weights=weights, download=said or done)
            for waiting in filter(lacks_weights, self._workers.live):
                draft.delete(waiting)  # or it would sit out its back-off
            return None
        if pod and "running" in pods.main_container(pod)["state"]:
            draft.wake_in(PROGRESS_SECONDS)
            progress = latest_progress(draft.observed.logs.get(name(pod), ""))
            if progress and progress.total and progress.rate:
                percent = 100 * progress.done // progress.total // PROGRESS_STEP * PROGRESS_STEP
                return replace(downloading, message=f"{downloading.message[:-1]}: {percent}%.")
        return _job_trouble(draft, job, downloading) or downloading

    def _must_wait(self, wanted: str, claim_uid: str) -> bool:
        """A superseded download could prune the new weights, by its older list of what to keep."""
        draft = self._draft
        if draft.observed.child("Job", wanted):
            return False
        needed = {jobs.weights_id(entry.revision, claim_uid) for entry in self._kept()}
        own = [job for job in draft.observed.children("Job") if label(job, names.WEIGHTS)]
        if any(label(j, names.WEIGHTS) not in needed and not _has_succeeded(draft, j) for j in own):
            return True
        present = {uid(job) for job in own}
        strays = [
            pod
            for pod in draft.observed.pods(names.DOWNLOAD_POOL)
            if owner(pod) not in present and pod["status"].get("phase") in ("Pending", "Running")
        ]
        for pod in strays:
            draft.delete(pod)
        # A pod on a lost node stays for ever, but its deletionTimestamp is a deadline.
        deadlines = (pod["metadata"].get("deletionTimestamp") for pod in strays)
        return any(not (at and draft.has_passed(moment(at))) for at in deadlines)

    def _keep(self, entry: Entry, cache: Cache) -> list[str] | None:
        """What the Job must not prune. Nothing is ever pruned from a shared claim."""
        if cache.claim_name or entry.revision.claim is None:
            return None
        others = [
            Revision.unpack(stored)
            for stored in self._draft.observed.revisions_on(entry.revision.claim)
            if label(stored, names.RECIPE) != self._draft.recipe.name
        ]
        return directories([entry.revision, *(kept.revision for kept in self._kept()), *others])
