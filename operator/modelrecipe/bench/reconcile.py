"""One level-triggered pass over a benchmark. Its status is the record of what has been measured."""

from dataclasses import dataclass

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.benchmark import BenchmarkSpec
from modelrecipe.api.evidence import BenchmarkStatus
from modelrecipe.api.installation import Installation
from modelrecipe.api.reasons import Reason
from modelrecipe.api.validation import validate
from modelrecipe.api.worker import VOLUME_SCHEME
from modelrecipe.bench import expectations, job, status
from modelrecipe.bench.ledger import Ledger
from modelrecipe.bench.loads import loads_of
from modelrecipe.bench.runs import Runs
from modelrecipe.bench.scene import Scene
from modelrecipe.bench.scratch import Scratches, serving
from modelrecipe.bench.search import next_load, why_hopeless
from modelrecipe.bench.subject import Subject, subject_of
from modelrecipe.bench.trials import Trial, trials_of
from modelrecipe.plan import groups, pods
from modelrecipe.plan.draft import Changes, Obstacle, Write, refused
from modelrecipe.plan.observed import condition, created, is_leaving, name, timestamp, uid


@dataclass(frozen=True)
class BenchmarkPlan:
    writes: list[Write]
    status: BenchmarkStatus
    wake: float | None


def plan(scene: Scene, installation: Installation, now: float) -> BenchmarkPlan:
    changes = Changes(scene.own, installation, now)
    result = Pass(changes, scene).run()
    return BenchmarkPlan(changes.writes, result, changes.wake)


def _waiting(reason: Reason, message: str) -> Obstacle:
    return Obstacle(reason, message, "Placing")


def _is_active(benchmark: Json) -> bool:
    is_new = not benchmark.get("status", {}).get("conditions")
    is_busy = condition(benchmark, "Reconciling") and "finishedAt" not in benchmark["status"]
    return bool(is_new or is_busy) and not is_leaving(benchmark)


class Pass:
    def __init__(self, changes: Changes, scene: Scene) -> None:
        self.changes, self.scene = changes, scene
        self.resource = scene.own.resource
        self.previous = BenchmarkStatus.model_validate(self.resource.get("status", {}))
        self.status = self.previous
        self.scratches = Scratches(changes, scene)

    def _set(self, **fields: object) -> None:
        self.status = self.status.model_copy(update=fields)

    def run(self) -> BenchmarkStatus:
        changes = self.changes
        if self.previous.observed_generation != self.resource["metadata"]["generation"]:
            self._set(finished_at=None, aborted=None)
        standing = self._advance()
        for child in (c for kind in ("Job", "ConfigMap") for c in self.scene.own.children(kind)):
            is_needed = child["kind"] == "ConfigMap" and not self.status.finished_at
            if not is_needed and (child["kind"], name(child)) not in changes.wanted:
                changes.delete(child)
        self.scratches.retire_the_rest()
        if refusal := self.scene.own.refusal:
            standing = status.underway(refused(refusal))
        if standing is None:
            return self.previous
        return status.concluded(changes, self.previous, self.status, standing)

    def _advance(self) -> status.Standing | None:
        """None where there is nothing to add to the record."""
        installation = self.changes.installation
        spec = validate(BenchmarkSpec, self.resource["spec"], ("spec",))
        if isinstance(spec, list):
            return "Failed", spec[0].code, str(spec[0])
        observed = self.scene.recipe(spec.recipe)
        if observed is None:
            message = f"There is no ModelRecipe {spec.recipe} -- Create it, or correct recipe."
            return None if self.status.finished_at else ("Waiting", Reason.AWAITING_RECIPE, message)
        subject = subject_of(observed, installation)
        if subject is None:
            return status.underway(self._awaiting(observed.resource, "have its weights"))

        trials = trials_of(spec, subject, installation)
        image = installation.mirrored(job.AIPERF_IMAGE)
        variants = (trial.variant for trial in trials)
        ledger = Ledger(spec, variants, loads_of(spec.workload, image), self.previous)
        self._reopen(ledger)
        obstacle = (
            None if self.status.finished_at else self._measure(subject, trials, ledger, image)
        )
        self.status = status.with_evidence(self.status, ledger)
        return status.underway(obstacle) if obstacle else status.outcome(self.status, ledger)

    def _awaiting(self, recipe: Json, what: str) -> Obstacle:
        why = (condition(recipe, "Ready", "False") or {}).get("message", "")
        return _waiting(
            Reason.AWAITING_RECIPE, f"Waiting for {name(recipe)} to {what}. {why}".strip()
        )

    def _reopen(self, ledger: Ledger) -> None:
        """Finished cells are kept. A retry asks again for those that failed or missed."""
        is_retry = self.changes.retry != (self.previous.handled_retry or "")
        is_edited = self.previous.observed_generation != self.resource["metadata"]["generation"]
        cells = {(cell.variant, cell.load): cell for cell in ledger.cells()} if is_retry else {}
        sweep = ledger.spec.sweep
        for variant in list(ledger.variants.values()):
            for load in ledger.loads if is_retry else ():
                cell = cells[variant.id, load.id]
                if cell.failure or any(expectations.misses(ledger.spec, variant, cell)):
                    ledger.amend(variant.id, load, failure=None, runs=None)
                    ledger.note(variant.id, done=None)
            if variant.failed and (is_retry or is_edited):
                ledger.note(variant.id, done=None, failed=None, message=None)
            # The search is not asked again, or a variant would start twice.
            if (sweep is None or sweep.exhaustive) and next_load(ledger, variant.id):
                ledger.note(variant.id, done=None)
        is_stale = not all(variant.done for variant in ledger.variants.values())
        follows = ledger.spec.on_recipe_change == "Measure" and not self.status.aborted
        if is_retry or (is_stale and follows):
            self._set(finished_at=None, aborted=None, handled_retry=self.changes.retry or None)

    def _measure(
        self, subject: Subject, trials: list[Trial], ledger: Ledger, image: str
    ) -> Obstacle | None:
        """What the benchmark is busy with, or None once it has ended."""
        claim = self._results_claim(subject)
        self._set(raw_output=f"{VOLUME_SCHEME}{claim}/{job.results_folder(self.resource)}")
        runs = Runs(self.changes, ledger, claim, image)
        runs.collect()
        if not self.status.aborted:
            if hindrance := self._hindrance(subject, ledger):
                return hindrance
            if activity := self._work(subject, trials, ledger, runs):
                return activity
        if self.scratches:
            return Obstacle(Reason.MEASURING, "Removing the scratch recipes.", "Starting")
        self._set(finished_at=timestamp(self.changes.now))
        return None

    def _results_claim(self, subject: Subject) -> str:
        revision = subject.entry.revision
        if revision.claim:
            return revision.claim
        own = job.results_claim(self.resource, revision.cache.storage_class_name)
        self.changes.ensure(own, mutable=False)
        return name(own)

    def _hindrance(self, subject: Subject, ledger: Ledger) -> Obstacle | None:
        active = [self.resource, *filter(_is_active, self.scene.rivals)]
        first = min(active, key=lambda benchmark: (created(benchmark), name(benchmark)))
        if uid(first) != uid(self.resource):
            return _waiting(Reason.QUEUED, f"Waiting for the RecipeBenchmark {name(first)} to end.")
        traces = job.trace_claim(ledger.spec.workload)
        if traces and not self.scene.own.claim(traces):
            message = f"The claim {traces} does not exist -- Create it, or correct workload.trace."
            return _waiting(Reason.CLAIM_MISSING, message)
        # Serving comes first: a scratch recipe gives way to a pod of the recipe that has no room.
        own = [*groups.replicas(subject.observed), *subject.observed.pods(names.PULL_POOL)]
        is_short = any(condition(pod, "PodScheduled", "False") for pod in filter(pods.is_live, own))
        if is_short and ledger.spec.uses_scratch and not ledger.spec.borrow_gpu:
            return self._awaiting(subject.observed.resource, "find room for its own pods")
        return None

    def _work(
        self, subject: Subject, trials: list[Trial], ledger: Ledger, runs: Runs
    ) -> Obstacle | None:
        activities = []
        for trial in trials:
            id = trial.variant.id
            if ledger.variants[id].done:
                continue
            if ledger.spec.uses_scratch:
                if refusal := self._refusal(trial, subject, ledger):
                    ledger.note(id, failed=True, message=refusal)
                elif not self.scratches.may_run(trial, ledger):
                    message = "Waiting for the previous variant to stop."
                    activities.append(Obstacle(Reason.MEASURING, message, "Starting"))
                    continue
            if activity := self._run(subject, trial, ledger, runs):
                activities.append(activity)
            else:
                ledger.note(id, done=True)
        if abort := next((found for found in activities if found.needs_a_person), None):
            self._set(aborted=abort.message)
            return Obstacle(Reason.MEASURING, abort.message, "Starting")
        return next(iter(activities), None)

    def _refusal(self, trial: Trial, subject: Subject, ledger: Ledger) -> str | None:
        gpu, gpus, budget = subject.candidate.gpu, trial.variant.identity.gpus, ledger.spec.max_gpus
        most = subject.observed.inventory.most.get(gpu.name)
        if trial.settings.errors:
            return str(trial.settings.errors[0])
        if budget and gpus > budget:
            return f"It needs {gpus} GPUs, and maxGPUs is {budget}."
        if most and trial.settings.gpu_count > most:
            return f"It needs {trial.settings.gpu_count} GPUs, and no node has more than {most}."
        return why_hopeless(ledger, trial.variant.id)

    def _run(self, subject: Subject, trial: Trial, ledger: Ledger, runs: Runs) -> Obstacle | None:
        """None once the variant needs no more runs."""
        variant, step = trial.variant, runs.next(trial.variant.id)
        if step is None:
            return None
        if ledger.spec.uses_scratch:
            service = self.scratches.start(trial, subject, ledger)
        else:
            is_current = (
                subject.observed.resource["status"].get("revision") == subject.entry.revision.id
            )
            found = serving(subject.observed, trial, ledger) if is_current else None
            service = found or self._awaiting(
                subject.observed.resource, "serve on all its replicas"
            )
        if isinstance(service, Obstacle) and service.needs_a_person:
            ledger.note(variant.id, failed=True, message=f"{service.reason}: {service.message}")
        if ledger.variants[variant.id].failed:
            return None
        if isinstance(service, Obstacle):
            runs.keep(step)
            return service
        doing = f"Measuring {variant.label} at {step.load}, run {step.repeat + 1}."
        return runs.run(step, service) or Obstacle(Reason.MEASURING, doing, "Starting")
