"""Makes a revision ready to run: its claim, its weights and its image."""

from collections.abc import Callable
from dataclasses import dataclass

from modelrecipe.api.base import Json
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import Cache
from modelrecipe.plan import claims, errands, pods
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry, History
from modelrecipe.plan.observed import condition, name, uid
from modelrecipe.plan.weights import Weights
from modelrecipe.plan.workers import Workers
from modelrecipe.render import jobs
from modelrecipe.render.revision import Revision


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
    errands.run(draft, _probe(draft, revision))


class Preparer:
    def __init__(
        self, draft: Draft, history: History, workers: Workers, kept: Callable[[], list[Entry]]
    ) -> None:
        self._draft, self._workers = draft, workers
        self._weights = Weights(draft, history, workers, kept)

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
            weights = self._weights.fetch(entry, cache, uid(claim))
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
        job = errands.run(draft, wanted)
        if job and errands.has_succeeded(draft, job):
            return None
        pulling = Obstacle(Reason.PULLING_IMAGE, f"Pulling {revision.image}.", "Downloading")
        pod = job and draft.observed.pod_of(job)
        found = job and errands.trouble(draft, job, pulling)
        if pod and pods.is_placed(pod):
            return found or pulling
        if holds_gpu:
            return found or Obstacle(
                Reason.PLACING, f"Looking for room on {revision.gpu}.", "Placing"
            )
        return None if found else pulling  # a pull that cannot be placed only loses its head start
