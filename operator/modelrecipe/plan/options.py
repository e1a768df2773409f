"""Each target after the preflight, with its stored revision if it has one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from modelrecipe.api.findings import Finding
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import Cache
from modelrecipe.hub.facts import Answer, Facts, Ref
from modelrecipe.plan import claims
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry, History
from modelrecipe.render.objects import ONCE
from modelrecipe.render.revision import revision_key
from modelrecipe.render.worker import freeze
from modelrecipe.resolve.candidates import Candidate, candidates
from modelrecipe.resolve.settings import Settings, resolve
from modelrecipe.resolve.sources import sources_of

# These may clear by themselves, so they never send a recipe on to a later target.
_PASSING = (Reason.HUB_UNREACHABLE, Reason.TOKEN_SECRET_MISSING, Reason.TOKEN_KEY_MISSING)
_DOUBTS = (Reason.TIGHT_FIT, Reason.QUANTIZATION_EMULATED, Reason.FACTS_UNAVAILABLE)
_OUTSIDE_THE_KEY = {"cache", "download", "frontend"}


@dataclass(eq=False)
class Option:
    settings: Settings
    claim: str | None
    key: str
    entry: Entry | None
    awaits_the_hub: bool

    @property
    def name(self) -> str:
        return self.settings.candidate.name

    @property
    def cache(self) -> Cache:
        return self.settings.candidate.worker.cache or Cache()

    @property
    def findings(self) -> list[Finding]:
        """A stored revision has had its preflight; a stricter operator only warns of it."""
        return [
            replace(finding, severity="warning")
            if self.entry and _OUTSIDE_THE_KEY.isdisjoint(finding.path)
            else finding
            for finding in ([] if self.awaits_the_hub else self.settings.findings)
        ]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def is_refused(self) -> bool:
        return any(finding.code not in _PASSING for finding in self.errors)


class Options:
    def __init__(self, draft: Draft, history: History, deployed: Entry | None) -> None:
        self._draft, self._history = draft, history
        in_use = [entry.revision.gpu for entry in (deployed, *history.passed[:1]) if entry]
        inventory = draft.observed.inventory
        found = list(candidates(draft.recipe.spec, draft.installation, inventory, in_use))
        places = [self._place(candidate) for candidate in found]
        self.refs = {ref for candidate in found for ref in sources_of(candidate.worker, {}).refs}
        self._answers = self._stored_facts([*(history.by_key(key) for _, key in places), deployed])
        self.in_recipe_order = [
            self._option(candidate, *place) for candidate, place in zip(found, places, strict=True)
        ]
        self.ranked = sorted(self.in_recipe_order, key=self._rank)

    @property
    def facts(self) -> dict[Ref, Facts]:
        answers = self._answers.items()
        return {
            ref: facts for ref, facts in answers if isinstance(facts, Facts) and ref in self.refs
        }

    def _place(self, candidate: Candidate) -> tuple[str | None, str]:
        def key(claim: str | None) -> str:
            return revision_key(self._draft.recipe, candidate, claim)

        def is_stored(claim: str) -> bool:
            revisions = (entry.revision for entry in self._history.entries)
            return any(stored.claim == claim and stored.key == key(claim) for stored in revisions)

        claim = None
        if sources_of(candidate.worker, {}).refs:
            cache, gpu = candidate.worker.cache or Cache(), candidate.gpu.name
            claim = claims.choose(self._draft, cache, gpu, is_stored)
        return claim, key(claim)

    def _pin(self, ref: Ref) -> Ref:
        pins = self._draft.previous.pins or ()
        commit = next((pin.commit for pin in pins if Ref(pin.model, pin.revision) == ref), None)
        return Ref(ref.repo, commit) if commit else ref

    def _stored_facts(self, current: Iterable[Entry | None]) -> dict[Ref, Answer]:
        """A branch's facts hold only while it has been in the spec ever since."""
        everything = [known for entry in self._history.entries for known in entry.revision.known]
        by_commit = {Ref(known.repo, known.facts.commit): known.facts for known in everything}
        facts: dict[Ref, Answer] = {}
        for entry in filter(None, current):
            facts |= {known.ref: known.facts for known in entry.revision.known}
        for ref in self.refs:
            if (pinned := self._pin(ref)) in by_commit:
                facts[ref] = by_commit[pinned]
            elif pinned != ref:
                facts.pop(ref, None)
        return facts

    def _option(self, candidate: Candidate, claim: str | None, key: str) -> Option:
        draft, entry = self._draft, self._history.by_key(key)
        refs = sources_of(candidate.worker, {}).refs
        for ref in () if entry else refs:
            if not isinstance(self._answers.get(ref), Facts):
                draft.lookups.add(self._pin(ref))
                if answer := draft.observed.answers.get(self._pin(ref)):
                    self._answers[ref] = answer
        own = {known.ref: known.facts for known in entry.revision.known} if entry else self._answers
        settings = resolve(draft.recipe, candidate, own, draft.installation)
        return Option(settings, claim, key, entry, not entry and any(r not in own for r in refs))

    def _rank(self, option: Option) -> tuple[bool, bool, int]:
        candidate = option.settings.candidate
        absent = not self._draft.observed.inventory.offers(candidate.gpu)
        if candidate.target is not None:
            return absent, False, 0
        # By fit: the smallest GPU that surely fits, else the largest.
        doubtful = any(finding.code in _DOUBTS for finding in option.findings)
        memory = candidate.gpu.memory_mib or 0
        return absent, doubtful or not memory, -memory if doubtful else memory

    def frozen(self, option: Option) -> Entry | Obstacle:
        """The option's revision, frozen now if it has none."""
        if option.entry:
            return option.entry
        draft, cache = self._draft, option.cache
        volumes = [source.claim for source in option.settings.sources if source.claim]
        wanted = [*filter(None, [option.claim]), *volumes]
        own = None if cache.claim_name else option.claim
        if obstacle := claims.await_claims(draft, cache, wanted, own):
            return obstacle

        def is_single_node(name: str) -> bool:
            if claim := draft.observed.claim(name):
                return not claims.is_shareable(claim)
            return claims.access_mode(draft.observed.classes, cache) == ONCE

        single_node = [name for name in wanted if is_single_node(name)]
        if single_node and (option.settings.candidate.worker.nodes or 1) > 1:
            message = (
                f"Several machines must read {single_node[0]}, and it is not ReadWriteMany"
                " -- Set cache.storageClassName to a shared file system, and cache.accessMode."
            )
            return Obstacle(Reason.VOLUME_UNREACHABLE, message)
        option.entry = self._history.add(
            freeze(option.settings, option.claim, single_node, self.facts)
        )
        return option.entry
