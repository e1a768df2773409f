"""A sweep as its variants, each with the spec of the scratch recipe that would run it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.benchmark import BenchmarkSpec, Sweep
from modelrecipe.api.evidence import Identity, Variant
from modelrecipe.api.installation import Installation
from modelrecipe.api.recipe import Spec
from modelrecipe.bench.subject import Subject
from modelrecipe.resolve.candidates import Recipe, Scratch, candidates, merged
from modelrecipe.resolve.flags import text_of
from modelrecipe.resolve.settings import DEFAULT_DEPTH, Settings, resolve

_INHERITED = ("tokenSecret", "apiKeySecret", "download", "checks", "rollout")


@dataclass(frozen=True)
class Trial:
    variant: Variant
    settings: Settings
    spec: Json


def trials_of(spec: BenchmarkSpec, subject: Subject, installation: Installation) -> list[Trial]:
    """In the order to run them. The recipe's own settings are always among them."""
    sweep, worker = spec.sweep or Sweep(), subject.pinned()
    own = worker.get("speculation", {"tokens": 0}).get("tokens", DEFAULT_DEPTH)
    depths = coarse_to_fine({0, own, *sweep.depths}) if sweep.depths is not None else [own]
    fields = sweep.serving or {}
    own_values = {field: worker.get("serving", {}).get(field) for field in fields}
    combinations = [dict(zip(fields, values, strict=True)) for values in product(*fields.values())]

    def trial(depth: int, serving: Json) -> Trial:
        varied = _varied(worker, depth if sweep.depths is not None else None, serving)
        return _trial(spec, subject, installation, varied, depth, serving)

    current = trial(own, own_values)
    swept = [trial(depth, serving) for serving in combinations for depth in depths]
    trials = {one.variant.id: one for one in swept}
    same = trials.get(current.variant.id, current)
    marked = same.variant.model_copy(update={"current": True})
    return list((trials | {marked.id: Trial(marked, same.settings, same.spec)}).values())


def coarse_to_fine(depths: set[int]) -> list[int]:
    """Every other depth first: most of those between then need no run."""
    ordered = sorted(depths)
    return ordered[::2] + ordered[1::2]


def _varied(worker: Json, depth: int | None, serving: Json) -> Json:
    """Settings that mean the same come out the same, so that evidence outlives a patch."""
    worker = merged(worker, {"serving": serving})
    if depth is not None:
        worker["speculation"] = {"method": "mtp", **worker.get("speculation", {}), "tokens": depth}
    if worker.get("speculation", {}).get("tokens") == 0:
        del worker["speculation"]
    if "tensorParallel" in serving:
        worker.pop("gpuCount", None)
    given = worker["serving"].items()
    worker["serving"] = {
        k: v for k, v in given if v is not None and (k, v) != ("tensorParallel", 1)
    }
    return worker


def _trial(
    spec: BenchmarkSpec,
    subject: Subject,
    installation: Installation,
    worker: Json,
    depth: int,
    serving: Json,
) -> Trial:
    parent, revision = subject.recipe, subject.entry.revision
    length = spec.simulated_acceptance
    simulated = min(length, depth + 1) if length and depth else None
    scratch = worker | {key: v for key, v in parent.spec.data().items() if key in _INHERITED}
    scratch["targets"] = [{"gpus": [revision.gpu]}]
    if revision.claim:  # nothing is ever pruned from a named claim
        scratch["cache"] = {"claimName": revision.claim}
    if "pod" in scratch:  # a Service of the user's may select these labels
        scratch["pod"] = {key: v for key, v in scratch["pod"].items() if key != "labels"}
    if simulated:
        scratch["checks"] = {"default": False}

    recipe = Recipe(parent.name, parent.namespace, Spec.model_validate(scratch), Scratch(simulated))
    (candidate,) = candidates(recipe.spec, installation, subject.observed.inventory)
    settings = resolve(recipe, candidate, subject.facts, installation)
    is_service = not spec.uses_scratch
    router = parent.spec.frontend.router if is_service else "none"
    identity = Identity(
        weights=list(dict.fromkeys(_weights(settings))),
        engine=revision.engine,
        image=revision.image if is_service else settings.image,
        gpu=revision.gpu,
        gpus=max(1, settings.gpus) * (max(1, parent.spec.replicas) if is_service else 1),
        router=None if router == "none" else router,
        simulated_acceptance=simulated,
    )
    values = (
        f"{field} {text_of(v)[:40] if v is not None else 'unset'}" for field, v in serving.items()
    )
    variant = Variant(
        id=names.digest(worker, parent.spec.checks.data(), identity.data()),
        label=", ".join([f"depth {depth}" if depth else "off", *values]),
        depth=depth,
        serving={field: value for field, value in serving.items() if value is not None} or None,
        identity=identity,
    )
    return Trial(variant, settings, scratch)


def _weights(settings: Settings) -> Iterator[str]:
    for source in settings.sources:
        yield str(source.part.ref) if source.part else source.model
