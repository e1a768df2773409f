"""One level-triggered pass: from what is observed to what should be written."""

from dataclasses import dataclass, replace

from modelrecipe.api import names
from modelrecipe.api.findings import Finding
from modelrecipe.api.installation import Installation
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import Spec
from modelrecipe.api.status import Pin, Status
from modelrecipe.api.validation import validate
from modelrecipe.hub.facts import Ref
from modelrecipe.plan import frontend, pods, rollout, tidy, verdicts
from modelrecipe.plan.draft import Draft, Obstacle, Write, new_kinds, refused
from modelrecipe.plan.history import Entry, History
from modelrecipe.plan.observed import Observed, condition, label, name
from modelrecipe.plan.options import Option, Options
from modelrecipe.plan.prepare import Preparer, await_room
from modelrecipe.plan.room import Shortage, Wait
from modelrecipe.plan.selection import Selection
from modelrecipe.plan.status import Outlook, summarize
from modelrecipe.plan.workers import Workers
from modelrecipe.resolve.candidates import Recipe

# What still applies to running pods while the rest of the spec is invalid.
_OPERATIONAL = ("replicas", "suspend", "rollout", "frontend", "apiKeySecret", "tokenSecret")


@dataclass(frozen=True)
class Plan:
    writes: list[Write]
    status: Status
    lookups: set[Ref]
    """What to ask the Hub."""
    wake: float | None


def plan(observed: Observed, installation: Installation, now: float) -> Plan:
    resource = observed.resource
    spec = validate(Spec, resource["spec"], ("spec",))
    invalid: list[Finding] = []
    if isinstance(spec, list):
        operational = {key: value for key, value in resource["spec"].items() if key in _OPERATIONAL}
        invalid, spec = spec, Spec.model_validate(operational | {"model": "invalid"})
    recipe = Recipe(name(resource), resource["metadata"]["namespace"], spec, observed.scratch)
    previous = Status.model_validate(resource.get("status", {}))
    draft = Draft(observed, installation, now, recipe, previous)
    status = Pass(draft).run(invalid)
    return Plan(draft.writes, status, draft.lookups, draft.wake)


class Pass:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.history = History(draft)
        self.workers = Workers(draft.observed, self.history)
        self.preparer = Preparer(draft, self.history, self.workers, self._in_use)
        self.options: list[Option] = []
        self.outlook = Outlook(
            passed_over=draft.previous.passed_over or [], pins=draft.previous.pins or []
        )
        self.is_full = False
        self.deployed_lacks_room = False

    def run(self, invalid: list[Finding]) -> Status:
        draft, outlook = self.draft, self.outlook
        verdicts.judge(draft, self.history, self.workers)
        after_verdicts = len(draft.writes)
        if invalid:
            outlook.findings = invalid
            outlook.unchecked = Obstacle(invalid[0].code, str(invalid[0]))
        else:
            self._pursue_a_target()
        self._serve()
        kept = self._kept()
        self.history.save(kept, after_verdicts)
        if self._is_being_set_up():
            return draft.previous
        tidy.children(draft, self.workers, kept, outlook.chosen)
        tidy.router(draft)
        if outlook.chosen:
            tidy.retention(draft, self.options)
        if refusal := draft.observed.refusal:
            outlook.obstacle = refused(refusal)
        if self._is_unchanged_but_for_the_hub():
            return draft.previous
        return summarize(draft, self.workers, outlook)

    def _is_unchanged_but_for_the_hub(self) -> bool:
        """A restarted operator asks again about a refused recipe, and says nothing meanwhile."""
        unchecked, resource = self.outlook.unchecked, self.draft.observed.resource
        same = self.draft.previous.observed_generation == resource["metadata"]["generation"]
        asking = unchecked is not None and unchecked.reason == Reason.RESOLVING
        return asking and same and not condition(resource, "Ready")

    def _is_being_set_up(self) -> bool:
        """Each new child causes another pass, so the first that makes none gives the first status.

        Among many new recipes, no pod then waits for another recipe's report.
        """
        draft = self.draft
        is_new = not condition(draft.observed.resource, "Checked") and not draft.observed.refusal
        return is_new and bool(new_kinds(draft.writes))

    def _pursue_a_target(self) -> None:
        draft, outlook = self.draft, self.outlook
        options = Options(draft, self.history, self.workers.deployed)
        self.options = options.ranked
        selection = Selection(draft, options, self.history, self.workers)
        choice = selection.choose()
        option, outlook.chosen = choice.option, choice.option
        if option is None:
            outlook.unchecked = choice.obstacle
        elif choice.waiting:
            outlook.obstacle = choice.obstacle
            for waiting in choice.waiting:
                self._await_room(options, waiting)
        else:
            outlook.obstacle = self._pursue(options, option)
            if self._must_move_on(option):
                assert outlook.obstacle
                selection.pass_over(option, outlook.obstacle)  # the next pass takes the next one
                choice = replace(choice, waiting=(option,))
        deployed = self.workers.deployed
        self.deployed_lacks_room = bool(deployed and selection.found_no_room(deployed.revision.key))
        outlook.passed_over = selection.passed_over(choice)
        self._note_findings(option)
        known = {ref: facts.commit for ref, facts in options.facts.items()} if option else {}
        pinned = {Ref(pin.model, pin.revision): pin.commit for pin in outlook.pins} | known
        outlook.pins = [
            Pin(model=ref.repo, revision=ref.revision, commit=commit)
            for ref, commit in sorted(pinned.items())
            if ref in options.refs or option is None  # a typo and its repair must not move a pin
        ]

    def _note_findings(self, chosen: Option | None) -> None:
        generation = self.draft.observed.resource["metadata"]["generation"]
        edited = self.draft.previous.observed_generation != generation
        if edited or not any(option.awaits_the_hub for option in self.options):
            # With no targets, a GPU that the model does not fit is no mistake of the author's.
            every = self.draft.recipe.spec.targets or chosen is None
            errors = [finding for option in self.options if every for finding in option.errors]
            self.outlook.findings = errors + (chosen.findings if chosen else [])

    def _await_room(self, options: Options, option: Option) -> None:
        entry = options.frozen(option)
        if isinstance(entry, Entry) and entry is not self.workers.deployed and self.draft.replicas:
            await_room(self.draft, entry.revision, option.cache)

    def _pursue(self, options: Options, option: Option) -> Obstacle | None:
        """Prepare the option's revision, and run it once it is ready to."""
        if (option.settings.candidate.worker.nodes or 1) > 1 and not self.draft.observed.has_groups:
            message = "nodes above 1 takes LeaderWorkerSet, and its CRD is missing -- Install it."
            return Obstacle(Reason.LEADER_WORKER_SET_MISSING, message)
        outlook, entry = self.outlook, options.frozen(option)
        if isinstance(entry, Obstacle):
            return entry
        if failure := entry.record.failure:
            outlook.has_weights = entry.record.weights is not None
            if good := self._last_good():
                retry = f"Change the spec, or annotate it with {names.RETRY}."
                back = f"Rolled back from {entry.revision.id} to {good.revision.id}. {retry}"
                return Obstacle(failure.reason, f"{failure.message} {back}", "RolledBack")
            weaker = " No revision that passed has this API key." if self.history.passed else ""
            return Obstacle(failure.reason, failure.message + weaker)
        prepared = self.preparer.prepare(entry, option.cache)
        outlook.has_weights = prepared.has_weights
        if prepared.obstacle is None or entry is self.workers.deployed:
            outlook.running = entry
        return prepared.obstacle or self._rollout_obstacle(entry)

    def _rollout_obstacle(self, entry: Entry) -> Obstacle | None:
        draft, workers = self.draft, self.workers
        unplaced = rollout.lack_of_room(draft, workers, entry, bool(self.history.passed))
        return rollout.pod_obstacle(draft, workers, entry) or unplaced

    def _must_move_on(self, option: Option) -> bool:
        """Times a shortage. At its end the pool is full: replace pods there, or go elsewhere."""
        draft, workers, outlook = self.draft, self.workers, self.outlook
        shortage, entry = outlook.obstacle, option.entry
        if not (isinstance(shortage, Shortage) and entry and draft.replicas):
            return False
        if rollout.is_replacing(workers, entry) and workers.outdated(entry):
            return False
        revision = outlook.running.revision.id if outlook.running else draft.previous.revision
        wait = Wait(
            draft, (draft.previous.target, draft.previous.revision) == (option.name, revision)
        )
        self.is_full = wait.is_over(shortage, workers.leaving)
        has_a_hold = workers.serve_on(entry.revision.gpu) or any(
            map(pods.is_placed, workers.of(entry))
        )
        outlook.unplaced_since = None if self.is_full and not has_a_hold else wait.since
        return self.is_full and not has_a_hold

    def _last_good(self) -> Entry | None:
        """Never one that is guarded less than the spec or the deployed revision is."""
        secret, deployed = self.draft.recipe.spec.api_key_secret, self.workers.deployed
        wanted = f"{secret.name}/{secret.key}" if secret else deployed and deployed.revision.api_key
        return next((e for e in self.history.passed if wanted in (None, e.revision.api_key)), None)

    def _serve(self) -> None:
        draft, outlook, deployed = self.draft, self.outlook, self.workers.deployed
        gives_way = deployed and (deployed.record.failure or self.deployed_lacks_room)
        has_weights = outlook.has_weights
        if outlook.running is None or (gives_way and outlook.running is deployed):
            is_unknown = deployed is None and self.workers.workload is not None
            has_failed = outlook.desired and outlook.desired.record.failure
            fallback = None if is_unknown and not has_failed else self._last_good()
            outlook.running = (fallback or deployed) if gives_way or not deployed else deployed
            if running := outlook.running:
                caches = (option.cache for option in self.options if option.entry is running)
                cache = next(caches, running.revision.cache)
                has_weights = self.preparer.prepare(running, cache).has_weights
                outlook.has_weights |= has_weights and running is outlook.desired
        if outlook.running and (
            draft.observed.has_groups or not outlook.running.revision.followers
        ):
            rollout.deploy(
                draft, self.workers, outlook.running, has_weights=has_weights, is_full=self.is_full
            )
        elif (workload := self.workers.workload) and workload["spec"]["replicas"] > draft.replicas:
            draft.patch(workload, {"spec": {"replicas": draft.replicas}})  # its revision is lost
        if outlook.running or self.workers.workload:
            outlook.unrouted = frontend.serve(draft, outlook.running)

    def _in_use(self) -> list[Entry]:
        pods = [*self.workers.live, *self.workers.leaving]
        entries = [
            self.workers.deployed,
            self.outlook.running,
            *self.history.passed[:1],
            *(option.entry for option in self.options),
            *(self.history.by_id(label(pod, names.REVISION)) for pod in pods),
        ]
        return [entry for entry in entries if entry]

    def _kept(self) -> list[Entry]:
        if self.outlook.chosen is None:
            return self.history.entries
        # The revision before stays for a quick revert, until an update needs its room.
        desired = self.outlook.desired
        return self._in_use() + (
            self.history.passed[:2] if desired and desired.record.passed else []
        )
