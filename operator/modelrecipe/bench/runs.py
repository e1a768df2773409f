"""Starts a cell's next run, and enters finished ones in the ledger."""

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.reasons import Reason
from modelrecipe.bench import job
from modelrecipe.bench.job import Service, Step
from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.loads import Load
from modelrecipe.bench.readings import Reading, fault_of, run_of
from modelrecipe.bench.search import next_load
from modelrecipe.plan import pods, room
from modelrecipe.plan.draft import Changes, Obstacle
from modelrecipe.plan.observed import condition, created, is_leaving, label, name, uid
from modelrecipe.plan.verdicts import PATIENCE


class Runs:
    def __init__(self, changes: Changes, ledger: Ledger, results: str, image: str) -> None:
        self._changes, self._ledger, self._results, self._image = changes, ledger, results, image
        jobs = (found for found in changes.observed.children("Job") if not is_leaving(found))
        self._jobs = {label(found, names.STEP): found for found in sorted(jobs, key=created)}

    def _step(self, variant: str, load: Load) -> Step:
        runs = self._ledger.cell(variant, load).runs or []
        requests = runs[0].requests + runs[0].failures if runs else None
        return Step(variant, load, len(runs), requests, self._changes.retry)

    def _started(self, variant: str) -> tuple[Step, Json] | None:
        for load in self._ledger.loads if self._jobs else ():
            step = self._step(variant, load)
            if step.label in self._jobs and not self._ledger.cell(variant, load).failure:
                return step, self._jobs[step.label]
        return None

    def collect(self) -> None:
        for variant in self._ledger.variants:
            started = self._started(variant)
            if started and (reading := self._reading(started[1])):
                step, known = started[0], self._ledger.variants[variant]
                run = run_of(reading, known, f"{step.folder}/run")
                if run:
                    self._ledger.add(variant, step.load, run)
                fault = fault_of(reading, run, known, step.load, self._ledger.spec.workload)
                self._ledger.amend(variant, step.load, failure=fault)
                # It goes in the next pass, once status holds its figures.
                self._changes.wanted.add(("Job", name(started[1])))

    def _reading(self, found: Json) -> Reading | None:
        pod = self._changes.observed.pod_of(found)
        ended = pod and pods.last_exit(pods.main_container(pod))
        if ended and ended["exitCode"] == 0:
            try:
                return Reading.model_validate_json(ended.get("message", ""))
            except ValidationError:
                return Reading(error="The run's pod left no report.")
        if failed := condition(found, "Failed"):
            ended = ended or {}
            said = f"{ended.get('reason', '')} {ended.get('message', '')[-300:]}".strip()
            return Reading(error=f"{failed.get('message', 'The Job failed')}. {said}".strip())
        return None

    def next(self, variant: str) -> Step | None:
        """A run under way is finished, whatever other variants have shown since."""
        if self._ledger.variants[variant].failed:
            return None
        if started := self._started(variant):
            return started[0]
        load = next_load(self._ledger, variant)
        return self._step(variant, load) if load else None

    def keep(self, step: Step) -> None:
        """While the engine is down. If this run crashed it, the run's failures will say so."""
        if found := self._jobs.get(step.label):
            self._changes.wanted.add(("Job", name(found)))

    def run(self, step: Step, service: Service) -> Obstacle | None:
        changes, benchmark = self._changes, self._changes.observed.resource
        changes.ensure(job.program(benchmark), mutable=False)
        workload = self._ledger.spec.workload
        wanted = job.run_job(benchmark, service, workload, step, self._results, self._image)
        found = changes.ensure(wanted, mutable=False)
        if found is None:
            return None
        pod = changes.observed.pod_of(found)
        if condition(found, "Complete") and not pod:  # its report went with its pod
            if changes.has_passed(created(found) + changes.grace):
                changes.delete(found)
            return None
        if pod and pods.is_placed(pod):
            seen = pods.trouble(pod, changes.observed.events.get(uid(pod), []))
            stuck = seen and not seen.is_crash and Obstacle(seen.reason, seen.message)
        else:
            stuck = room.of_job(changes, found)
        if pod and pod["status"].get("phase") == "Pending":
            changes.poll(created(pod))
        if not stuck:
            return None
        # GPUs are held meanwhile, and may be borrowed, so this is not waited out.
        is_promised = isinstance(stuck, room.Shortage) and stuck.is_patient
        since = created(pod or found)
        is_final = not is_promised and changes.has_passed(since + PATIENCE * changes.grace)
        cause = stuck.message.partition(" -- ")[0]
        fix = (
            "Check the installation's registries"
            if stuck.reason == Reason.IMAGE_PULL_FAILED
            else ""
        )
        message = f"AIPerf's pod cannot run: {cause} -- {fix or 'Describe the pod'}."
        return Obstacle(stuck.reason, message, "Failed" if is_final else "Placing")
