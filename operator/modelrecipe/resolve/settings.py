"""The preflight: one candidate and its facts become settings and findings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from modelrecipe.api.base import Json, quantity, readable
from modelrecipe.api.findings import Finding, error, warning
from modelrecipe.api.installation import Installation
from modelrecipe.api.pod import Pod
from modelrecipe.api.reasons import Reason
from modelrecipe.api.validation import nearest
from modelrecipe.api.worker import Serving, Worker
from modelrecipe.engines import DEFAULT_ENGINE, ENGINES
from modelrecipe.engines.base import Drafting, Engine, Flag, Setup
from modelrecipe.engines.catalogue import Release, versions
from modelrecipe.hardware.shape import shape_of
from modelrecipe.hardware.table import PRODUCT_LABEL, GpuTable
from modelrecipe.resolve import checkpoint, content, fit, machines, pod_policy
from modelrecipe.resolve.candidates import Candidate, Recipe
from modelrecipe.resolve.flags import Command
from modelrecipe.resolve.sources import Answers, Sources, source_findings, sources_of

DEFAULT_DEPTH = 3

# Only where the image is named after the engine: `sglang-runtime:1.4.0` is Dynamo's version.
_VERSION_TAG = re.compile(
    r"(?:vllm-openai[-\w]*|vllm|sglang):v?(\d\.\d+\.\d+(?:\.?(?:post|rc|dev)\d+)?)(?![\d.])"
)


@dataclass(frozen=True)
class Settings:
    """All that rendering needs. With an error among the findings it must not be deployed."""

    recipe: Recipe
    candidate: Candidate
    engine: Engine
    setup: Setup
    sources: Sources
    image: str
    line: Command
    command: list[str]
    files: Json
    gpu_count: int
    context: int | None
    memory_fraction: float
    findings: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def gpus(self) -> int:
        """Of one replica."""
        return self.gpu_count * (self.candidate.worker.nodes or 1)

    @property
    def request_names(self) -> list[str]:
        names, adapters = self.setup.names, self.setup.adapters
        return [*(self.engine.adapter_model(names[0], name) for name in adapters), *names]


def download_size(sources: Sources) -> int | None:
    sizes = {source.part: source.size for source in sources if source.part}
    return None if None in sizes.values() else sum(size or 0 for size in sizes.values())


def resolve(
    recipe: Recipe, candidate: Candidate, answers: Answers, installation: Installation
) -> Settings:
    worker, gpu = candidate.worker, candidate.gpu
    engine = ENGINES[worker.engine or DEFAULT_ENGINE]
    sources = sources_of(worker, answers)
    serving, files = content.mounted(worker)
    setup = _setup(recipe, candidate, engine, sources, serving)

    command = Command(engine, setup.release)
    command.add(engine.flags(setup))
    for root, layer in candidate.layers:
        given = layer.get("args", {}).items()
        command.add(Flag(k, v, (*root, "args", k), "args") for k, v in given if v is not None)
    estimate = fit.estimate(engine, setup, command.values, sources)
    if gpu.unified_memory:  # the engine's default share can freeze such a machine
        command.add([Flag(engine.serving_flags["memory_fraction"], fit.unified_share(estimate))])

    values = command.values
    context, share = (
        engine.serving_value(setup.release, values, field)
        for field in ("context_length", "memory_fraction")
    )
    context = checkpoint.token_count(context)
    is_share = re.fullmatch(r"0?\.\d+|1(\.0)?", str(share))
    fraction = float(share) if is_share else engine.memory(setup, values).default_fraction
    parallel, nodes = engine.parallel(values), worker.nodes or 1
    gpu_count = 0 if gpu.resource is None else worker.gpu_count or -(-parallel.gpus // nodes)
    facts = sources.model.facts
    config = facts.config if facts else {}

    findings = [
        *_platform_findings(candidate, engine, setup.release, installation),
        *command.check(),
        *engine.refusals(setup, values),
        *source_findings(sources),
        *content.file_findings(serving, files),
        *content.offline_findings(values),
        *content.variable_findings(("env",), worker.env or {}),
        *content.variable_findings(("download", "env"), recipe.spec.download.env or {}),
        *pod_policy.pod_findings(worker.pod or Pod(), recipe.spec),
        *checkpoint.parallel_findings(
            config, parallel, gpu_count * nodes if worker.gpu_count else None
        ),
        *machines.group_findings(recipe, worker, parallel, values),
        *machines.router_findings(recipe, worker),
        *checkpoint.context_findings(
            config, context, values, engine.long_context_variable, worker.env or {}
        ),
        *checkpoint.unloaded_adapters(sources),
        *_name_findings(worker, setup),
        *_cache_findings(worker, download_size(sources)),
    ]
    if facts:
        findings += checkpoint.quantization_findings(facts, setup)
    if setup.drafting:
        findings += checkpoint.speculation_findings(setup.drafting, sources, engine.name)
    if estimate:
        findings += fit.fit_findings(estimate, gpu.name, fraction, serving.max_sequences)
    if gpu.unified_memory:
        findings += fit.unified_findings(estimate, gpu.name, fraction)
    return Settings(
        recipe=recipe,
        candidate=candidate,
        engine=engine,
        setup=setup,
        sources=sources,
        image=_image(worker, engine, setup, installation),
        line=command,
        command=[*engine.command(setup), *command.arguments()],
        files=files,
        gpu_count=gpu_count,
        context=context,
        memory_fraction=fraction,
        findings=[candidate.place(finding) for finding in findings],
    )


def release_of(worker: Worker, engine: Engine) -> Release:
    if worker.engine_version:
        return Release(engine.name, worker.engine_version.removeprefix("v"))
    if worker.image:
        tag = _VERSION_TAG.search(worker.image)
        return Release(engine.name, tag[1] if tag else None)
    return Release(engine.name, versions(engine.name)[-1])


def _image(worker: Worker, engine: Engine, setup: Setup, installation: Installation) -> str:
    makers = engine.images[setup.gpu.vendor].format(setup.release.version)
    return installation.mirrored(worker.image or makers)


def _setup(
    recipe: Recipe, candidate: Candidate, engine: Engine, sources: Sources, serving: Serving
) -> Setup:
    worker, model = candidate.worker, sources.model
    config = model.facts.config if model.facts else {}
    if sources.adapters:
        names = [f"{recipe.name}-base"]  # so that nobody takes the bare base for the tuned model
    else:
        names = [recipe.name, *([] if model.claim else [model.model])]
    drafting = None
    if (speculation := worker.speculation) and speculation.tokens != 0:
        drafting = Drafting(
            method=engine.neutral_method(speculation.method or "mtp", sources.draft is not None),
            tokens=speculation.tokens or DEFAULT_DEPTH,
            folder=sources.draft.directory if sources.draft else None,
            options=speculation.options or {},
            is_depth_stated=speculation.tokens is not None,
            simulated_length=recipe.scratch.simulated_acceptance if recipe.scratch else None,
        )
    ranks = [source.adapter.rank or 0 for source in sources.adapters.values() if source.adapter]
    shape, architectures = shape_of(config), config.get("architectures")
    return Setup(
        release=release_of(worker, engine),
        gpu=candidate.gpu,
        folder=model.directory,
        names=list(dict.fromkeys(recipe.spec.served_names or names)),
        serving=serving,
        drafting=drafting,
        adapters={name: source.directory for name, source in sources.adapters.items()},
        adapter_rank=max(ranks, default=0) or None,
        has_api_key=recipe.spec.api_key_secret is not None,
        architecture=str(architectures[0])
        if architectures and isinstance(architectures, list)
        else None,
        is_hybrid=shape is not None and shape.state_slot > 0,
    )


def _platform_findings(
    candidate: Candidate, engine: Engine, release: Release, installation: Installation
) -> Iterator[Finding]:
    if not candidate.is_listed:
        name = candidate.gpu.name
        match = nearest(name, (gpu.name for gpu in GpuTable(installation.gpus)))
        yield warning(
            Reason.UNKNOWN_GPU,
            ("gpus",),
            f"{name} is not in the hardware table: it is taken as a value of {PRODUCT_LABEL},"
            " and the fit is unchecked",
            f"Did you mean {match}" if match else "Add it to the installation's gpus",
        )
    if not release.catalogued:
        yield warning(
            Reason.UNKNOWN_ENGINE_VERSION,
            ("engineVersion",) if candidate.worker.engine_version else ("image",),
            f"there is no flag catalogue for {release}, so that of {release.closest} stands in",
            f"Flags are checked exactly for {', '.join(versions(engine.name))}",
        )
    if not installation.allow_privileged_pods:
        for root, layer in candidate.layers:
            yield from pod_policy.privilege_findings(root, layer.get("pod", {}))


def _name_findings(worker: Worker, setup: Setup) -> Iterator[Finding]:
    taken = set(setup.names)
    for index, adapter in enumerate(worker.adapters or ()):
        if adapter.name in taken:
            message = f"{adapter.name} is already served"
            yield error(Reason.INVALID_FIELD, ("adapters", index, "name"), message, "Rename it")
        taken.add(adapter.name)


def _cache_findings(worker: Worker, needed: int | None) -> Iterator[Finding]:
    cache = worker.cache
    if cache and cache.size and needed and not cache.claim_name and quantity(cache.size) < needed:
        yield error(
            Reason.CACHE_TOO_SMALL,
            ("cache", "size"),
            f"the files need {needed} bytes ({readable(needed)}),"
            f" and {cache.size} is {int(quantity(cache.size))} bytes",
            "Raise it, or leave it out",
        )
