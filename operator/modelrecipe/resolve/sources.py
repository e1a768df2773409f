"""The models that a worker loads, and the folders that they become."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from modelrecipe.api.findings import Finding, Path, error, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import VOLUME_SCHEME, Worker
from modelrecipe.hub.facts import DEFAULT_REVISION, AdapterFacts, Answer, Facts, Problem, Ref
from modelrecipe.hub.layout import MOUNT, Part

VOLUMES_MOUNT = "/volumes"

Answers = Mapping[Ref, Answer]


@dataclass(frozen=True)
class Source:
    path: Path
    model: str
    revision: str | None
    folder: str = ""
    is_adapter: bool = False
    mistral: bool = False
    answer: Answer | None = None

    @property
    def claim(self) -> str | None:
        on_volume = self.model.startswith(VOLUME_SCHEME)
        return self.model.removeprefix(VOLUME_SCHEME).partition("/")[0] if on_volume else None

    @cached_property
    def ref(self) -> Ref | None:
        return None if self.claim else Ref(self.model, self.revision or DEFAULT_REVISION)

    @property
    def facts(self) -> Facts | None:
        return self.answer if isinstance(self.answer, Facts) else None

    @property
    def adapter(self) -> AdapterFacts | None:
        return self.facts.adapters.get(self.folder) if self.facts else None

    @property
    def size(self) -> int | None:
        known = self.adapter if self.is_adapter else self.facts
        return known.size if known else None

    @cached_property
    def part(self) -> Part | None:
        if self.ref is None:
            return None
        commit = self.facts.commit if self.facts else self.ref.revision
        return Part(repo=self.model, commit=commit, folder=self.folder, mistral=self.mistral)

    @property
    def directory(self) -> str:
        if self.part:
            return f"{MOUNT}/{self.part.directory}"
        place = self.model.removeprefix(VOLUME_SCHEME)
        return posixpath.join(VOLUMES_MOUNT, place, self.folder).rstrip("/")


@dataclass(frozen=True)
class Sources:
    model: Source
    draft: Source | None
    adapters: dict[str, Source]

    def __iter__(self) -> Iterator[Source]:
        return iter([self.model, *([self.draft] if self.draft else []), *self.adapters.values()])

    @property
    def refs(self) -> list[Ref]:
        return sorted({source.ref for source in self if source.ref})


def sources_of(worker: Worker, answers: Answers) -> Sources:
    def source(
        at: Path, model: str, revision: str | None, folder: str | None = None, mistral: bool = False
    ) -> Source:
        answer = answers.get(Ref(model, revision or DEFAULT_REVISION))
        return Source(at, model, revision, folder or "", folder is not None, mistral, answer)

    assert worker.model, "the spec's validation demands a model"
    args = {key.lstrip("-").replace("_", "-"): v for key, v in (worker.args or {}).items()}
    mistral = args.get("load-format") == "mistral"
    draft = None
    if (speculation := worker.speculation) and speculation.model and speculation.tokens != 0:
        draft = source(("speculation",), speculation.model, speculation.revision)
    return Sources(
        source((), worker.model, worker.revision, mistral=mistral),
        draft,
        {
            adapter.name: source(
                ("adapters", index),
                adapter.model or worker.model,
                adapter.revision if adapter.model else adapter.revision or worker.revision,
                (adapter.path or "").rstrip("/"),
            )
            for index, adapter in enumerate(worker.adapters or ())
        },
    )


def source_findings(sources: Sources) -> Iterator[Finding]:
    reported: set[tuple[str, str | None]] = set()
    for source in sources:
        if source.facts:
            yield from _content_findings(source, source.facts)
        elif (source.model, source.revision) not in reported:
            reported.add((source.model, source.revision))
            yield _no_facts(source)


def _no_facts(source: Source) -> Finding:
    problem, ref = source.answer, source.ref
    # A commit needs no Hub to be pinned, and the cache may hold it already.
    if isinstance(problem, Problem) and not (
        problem.reason == Reason.HUB_UNREACHABLE and ref and ref.is_commit
    ):
        field = "revision" if problem.reason == Reason.REVISION_NOT_FOUND else "model"
        return error(problem.reason, (*source.path, field), problem.message, problem.fix)
    return warning(
        Reason.FACTS_UNAVAILABLE,
        (*source.path, "model"),
        f"nothing is known of {source.model}, so its fit, quantization and MTP are unchecked",
        "The engine's start will tell" if source.claim else "Check again with the Hub in reach",
    )


def _content_findings(source: Source, facts: Facts) -> Iterator[Finding]:
    if source.is_adapter and source.adapter is None:
        folders = ", ".join(folder or "its root" for folder in list(facts.adapters)[:10])
        yield error(
            Reason.ADAPTER_NOT_FOUND,
            (*source.path, "path"),
            f"{source.model} has no adapter_config.json in {source.folder or 'its root'}",
            f"It has adapters in {folders}" if folders else "Name a repository with an adapter",
        )
    elif not (source.is_adapter or facts.loadable):
        yield error(
            Reason.NO_WEIGHTS,
            (*source.path, "model"),
            f"{source.model} lacks config.json, or weights as safetensors or PyTorch files",
            "List it under adapters, with its base as the model"
            if "" in facts.adapters
            else "Name a repository in the Transformers layout",
        )
