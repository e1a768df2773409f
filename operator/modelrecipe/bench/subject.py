"""The recipe under test, pinned to its target, commits and claim."""

from dataclasses import dataclass

from modelrecipe.api.base import Json
from modelrecipe.api.installation import Installation
from modelrecipe.api.recipe import Spec
from modelrecipe.api.validation import validate
from modelrecipe.hub.facts import DEFAULT_REVISION, Facts, Ref
from modelrecipe.plan.history import Entry, entries_of
from modelrecipe.plan.observed import Observed, name
from modelrecipe.render.revision import revision_key
from modelrecipe.resolve.candidates import Candidate, Recipe, candidates, written


@dataclass(frozen=True)
class Subject:
    recipe: Recipe
    candidate: Candidate
    entry: Entry
    observed: Observed

    @property
    def facts(self) -> dict[Ref, Facts]:
        """Under the branch that the recipe names, and under the commit that variants name."""
        known = self.entry.revision.known
        by_commit = {Ref(one.repo, one.facts.commit): one.facts for one in known}
        return by_commit | {one.ref: one.facts for one in known}

    def pinned(self) -> Json:
        """The target's worker settings, with nothing left that could move."""
        worker, facts = written(layer for _, layer in self.candidate.layers), self.facts

        def pin(source: Json, model: str | None) -> Json:
            found = facts.get(Ref(model or "", source.get("revision", DEFAULT_REVISION)))
            return source | ({"revision": found.commit} if found else {})

        if speculation := worker.get("speculation"):
            worker["speculation"] = pin(speculation, speculation.get("model"))
        if adapters := worker.get("adapters"):
            worker["adapters"] = [
                pin(one, one.get("model", worker["model"] if "revision" in one else None))
                for one in adapters
            ]
        if "image" not in worker:
            worker["engineVersion"] = self.entry.revision.engine.partition(" ")[2]
        worker.pop("cache", None)
        return pin(worker, worker["model"])


def subject_of(observed: Observed, installation: Installation | None) -> Subject | None:
    """None until the recipe's current spec has a revision with its weights.

    The installation's settings are part of a revision's key. Without them, status decides.
    """
    resource = observed.resource
    spec, status = validate(Spec, resource["spec"], ()), resource.get("status", {})
    if isinstance(spec, list):
        return None
    recipe = Recipe(name(resource), resource["metadata"]["namespace"], spec)
    entries = entries_of(observed)
    gpus = (entry.revision.gpu for entry in entries)
    for candidate in candidates(spec, installation or Installation(), observed.inventory, gpus):
        for entry in reversed(entries) if candidate.name == status.get("target") else ():
            revision = entry.revision
            has_weights = entry.record.weights or not revision.claim
            if installation:
                is_current = revision.key == revision_key(recipe, candidate, revision.claim)
            else:
                is_current = revision.id == status.get("revision")
            if has_weights and is_current:
                return Subject(recipe, candidate, entry, observed)
    return None
