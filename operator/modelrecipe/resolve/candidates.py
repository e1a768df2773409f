"""A recipe's targets, merged with its spec, one candidate for each GPU type."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.findings import Finding, Path
from modelrecipe.api.installation import Gpu, Installation
from modelrecipe.api.recipe import Spec
from modelrecipe.api.worker import Worker
from modelrecipe.hardware.table import ANY_GPU, Inventory, unlisted

_WORKER_FIELDS = {field.alias for field in Worker.model_fields.values()}
# Maps whose values are replaced whole.
_FLAT = ("args", "env", "files", "options")
# A setting that belongs to another, and is not inherited when a target changes that one.
_DEPENDENT = {"model": ("revision",), "engine": ("engineVersion", "image")}


@dataclass(frozen=True)
class Scratch:
    """Marks a benchmark's variant, whose checks are recorded and keep no traffic away."""

    simulated_acceptance: float | None = None


@dataclass(frozen=True)
class Recipe:
    name: str
    namespace: str | None
    spec: Spec
    scratch: Scratch | None = None


@dataclass(frozen=True)
class Candidate:
    name: str
    gpu: Gpu
    is_listed: bool
    """The hardware table or a node knows the GPU."""
    target: int | None
    worker: Worker
    layers: tuple[tuple[Path, Json], ...]
    """What the recipe itself says, least specific first."""

    @cached_property
    def digest(self) -> str:
        """Of the settings that shape its pods."""
        return names.digest({k: v for k, v in self.worker.data().items() if k != "cache"})

    def place(self, finding: Finding) -> Finding:
        """The finding with its path from the top of the resource, where the author wrote it."""
        if finding.path[:1] == ("spec",):
            return finding
        if finding.path and finding.path[0] not in (*_WORKER_FIELDS, "gpus"):
            return replace(finding, path=("spec", *finding.path))
        root, _ = max(reversed(self.layers), key=lambda layer: _depth(layer[1], finding.path))
        return replace(finding, path=root + finding.path)


def _depth(data: Any, path: Path) -> int:
    for depth, part in enumerate(path):
        try:
            data = data[part]
        except (KeyError, IndexError, TypeError):
            return depth
    return len(path)


def merged(base: Json, over: Json, flat: bool = False) -> Json:
    both = dict(base)
    for key, value in over.items():
        deep = not flat and isinstance(value, dict) and isinstance(base.get(key), dict)
        both[key] = merged(base[key], value, key in _FLAT) if deep else value
    return both


def written(layers: Iterable[Json]) -> Json:
    """The worker settings that the layers add up to."""
    settings: Json = {}
    for layer in layers:
        for key, dependents in _DEPENDENT.items():
            if key in layer and settings.get(key, layer[key]) != layer[key]:
                settings = {k: v for k, v in settings.items() if k not in dependents}
        settings = merged(settings, {k: v for k, v in layer.items() if k in _WORKER_FIELDS})
    return settings


def _worker(layers: Iterable[Json], installation: Installation) -> Worker:
    settings, cache = written(layers), installation.cache_defaults.data()
    if settings.get("cache", {}).keys() & {"storageClassName", "size"}:
        cache.pop("claimName", None)  # the recipe describes a volume of its own
    defaults = {"pod": installation.pod_defaults.data(), "cache": cache}
    return Worker.model_validate(merged(defaults, settings))


def candidates(
    spec: Spec, installation: Installation, inventory: Inventory, also: Iterable[str] = ()
) -> Iterator[Candidate]:
    """In the recipe's order. With no targets: the cluster's GPUs and those in `also`."""
    data = spec.data()
    top: tuple[Path, Json] = (("spec",), data)
    if not spec.targets:
        worker = _worker([data], installation)
        present = [gpu.name for gpu in inventory.present] or [ANY_GPU.name]
        for name in dict.fromkeys([*present, *also]):
            gpu = inventory.find(name)
            yield Candidate(name, gpu or unlisted(name), gpu is not None, None, worker, (top,))
        return
    seen: Counter[str] = Counter()
    for index, target in enumerate(spec.targets):
        own = data["targets"][index]
        worker = _worker([data, own], installation)
        layers = (top, (("spec", "targets", index), own))
        for wanted in target.gpus:
            listed = inventory.find(wanted)
            gpu = listed or unlisted(wanted)
            several = f"{target.name}/{gpu.name}" if len(target.gpus) > 1 else target.name
            name = several if target.name and several else gpu.name
            seen[name] += 1
            name = name if seen[name] == 1 else f"{name}#{seen[name]}"
            yield Candidate(name, gpu, listed is not None, index, worker, layers)
