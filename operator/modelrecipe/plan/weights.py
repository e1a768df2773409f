"""Gets a revision's weights onto its claim."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import readable
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import Cache
from modelrecipe.hub import layout
from modelrecipe.plan import errands, pods
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry, History
from modelrecipe.plan.observed import label, moment, name, owner, uid
from modelrecipe.plan.verdicts import lacks_weights
from modelrecipe.plan.workers import Workers
from modelrecipe.pods.order import Order, Outcome, Progress
from modelrecipe.render import jobs
from modelrecipe.render.revision import Revision

PROGRESS_SECONDS = 10
PROGRESS_STEP = 5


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


class Weights:
    def __init__(
        self, draft: Draft, history: History, workers: Workers, kept: Callable[[], list[Entry]]
    ) -> None:
        self._draft, self._history, self._workers, self._kept = draft, history, workers, kept

    def fetch(self, entry: Entry, cache: Cache, claim_uid: str) -> Obstacle | None:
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
        job = None if self._must_wait(name(wanted), claim_uid) else errands.run(draft, wanted)
        size = f" ({readable(revision.size)})" if revision.size else ""
        downloading = Obstacle(
            Reason.DOWNLOADING, f"Downloading {revision.model}{size}.", "Downloading"
        )
        if job is None or any(
            w.verb == "delete" and name(w.body) == name(job) for w in draft.writes
        ):
            return downloading
        pod = draft.observed.pod_of(job)
        if errands.has_succeeded(draft, job):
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
        return errands.trouble(draft, job, downloading) or downloading

    def _must_wait(self, wanted: str, claim_uid: str) -> bool:
        """A superseded download could prune the new weights, by its older list of what to keep."""
        draft = self._draft
        if draft.observed.child("Job", wanted):
            return False
        needed = {jobs.weights_id(entry.revision, claim_uid) for entry in self._kept()}
        own = [job for job in draft.observed.children("Job") if label(job, names.WEIGHTS)]
        if any(
            label(j, names.WEIGHTS) not in needed and not errands.has_succeeded(draft, j)
            for j in own
        ):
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
