"""A recipe's stored revisions, and what is on record about each."""

import json
from dataclasses import dataclass

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import Json, Stored
from modelrecipe.plan.draft import Draft
from modelrecipe.plan.observed import Observed, annotation, is_leaving
from modelrecipe.pods.order import Outcome
from modelrecipe.render import objects
from modelrecipe.render.revision import Revision


class Report(Stored):
    """What a launcher says once its checks have run."""

    notes: list[str]
    accept_length: float | None = None
    has_chat: bool = True
    fault: Outcome | None = None
    """Only a scratch recipe's pod survives one."""


class Record(Stored):
    passed: int = 0
    """Above 0 once a pod has passed; the highest passed last."""
    failure: Outcome | None = None
    retry: str = ""
    """The retry annotation at the time of the failure."""
    retried_at: float | None = None
    weights: str | None = None
    """The files and the volume that a Job has verified."""
    download: Outcome | None = None
    report: Report | None = None


@dataclass(eq=False)
class Entry:
    revision: Revision
    record: Record
    stored: Json | None = None

    def note(self, **changes: object) -> None:
        self.record = self.record.model_copy(update=changes)


def record_of(stored: Json) -> Record:
    try:
        return Record.model_validate_json(annotation(stored, names.RECORD) or "{}")
    except ValidationError:  # somebody has edited it; the Job and the pods will tell again
        return Record()


def entries_of(observed: Observed) -> list[Entry]:
    """Oldest first."""
    stored = sorted(observed.children("ControllerRevision"), key=lambda obj: obj["revision"])
    return [
        Entry(Revision.unpack(obj), record_of(obj), obj) for obj in stored if not is_leaving(obj)
    ]


class History:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        stored = draft.observed.children("ControllerRevision")
        self._number = max((obj["revision"] for obj in stored), default=0)
        self.entries = entries_of(draft.observed)

    def by_key(self, key: str) -> Entry | None:
        return next((e for e in reversed(self.entries) if e.revision.key == key), None)

    def by_id(self, revision: str | None) -> Entry | None:
        return next((e for e in self.entries if e.revision.id == revision), None)

    def add(self, revision: Revision) -> Entry:
        self.entries.append(Entry(revision, Record()))
        return self.entries[-1]

    @property
    def passed(self) -> list[Entry]:
        """The last to pass comes first."""
        good = (entry for entry in self.entries if entry.record.passed)
        return sorted(good, key=lambda entry: -entry.record.passed)

    def save(self, kept: list[Entry], position: int) -> None:
        """Puts new and changed entries at `position` in the writes, before what needs them."""
        draft = self._draft
        later, draft.writes = draft.writes[position:], draft.writes[:position]
        for entry in dict.fromkeys(kept):
            record = json.dumps(entry.record.data())
            if entry.stored is None:
                self._number += 1
                obj = objects.stored_revision(draft.recipe, entry.revision, self._number)
                obj["metadata"]["annotations"] = {names.RECORD: record}
                draft.ensure(obj, mutable=False)
                continue
            draft.wanted.add(("ControllerRevision", entry.stored["metadata"]["name"]))
            adopted = bool(entry.stored["metadata"].get("ownerReferences"))
            if entry.record.data() != record_of(entry.stored).data() or not adopted:
                changes = {"annotations": {names.RECORD: record}, "ownerReferences": draft.owners}
                draft.patch(entry.stored, {"metadata": changes})
        draft.writes += later
