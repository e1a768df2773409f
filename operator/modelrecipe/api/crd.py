"""The CustomResourceDefinitions, generated from the models."""

from dataclasses import dataclass

from modelrecipe.api.base import (
    BENCHMARK_KIND,
    BENCHMARK_PLURAL,
    GROUP,
    KIND,
    PLURAL,
    VERSION,
    Json,
    Model,
    rules,
)
from modelrecipe.api.benchmark import BenchmarkSpec
from modelrecipe.api.evidence import BenchmarkStatus
from modelrecipe.api.names import MAX_NAME, NAME_PATTERN, NAME_RULE
from modelrecipe.api.recipe import Spec
from modelrecipe.api.schema import structural_schema
from modelrecipe.api.status import Status

_READY = '.status.conditions[?(@.type=="Ready")]'


def _column(name: str, path: str, kind: str = "string", wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


@dataclass(frozen=True)
class Resource:
    kind: str
    plural: str
    short_name: str
    description: str
    spec: type[Model]
    status: type[Model]
    columns: list[Json]
    subresources: Json

    def schema(self) -> Json:
        # kstatus takes an object with no status for finished, so there is always one.
        status = {"description": "What the operator saw.", "default": {"observedGeneration": -1}}
        name = "self.metadata.name"
        return {
            "type": "object",
            "description": self.description,
            "required": ["spec"],
            "properties": {
                "apiVersion": {"type": "string", "description": f"{GROUP}/{VERSION}"},
                "kind": {"type": "string", "description": self.kind},
                "metadata": {"type": "object"},
                "spec": structural_schema(self.spec) | {"description": "What is wanted."},
                "status": structural_schema(self.status) | status,
            },
            **rules(
                (f"size({name}) <= {MAX_NAME} && {name}.matches(r'{NAME_PATTERN}')", NAME_RULE)
            ),
        }

    def definition(self) -> Json:
        age = _column("Age", ".metadata.creationTimestamp", "date")
        version = {
            "name": VERSION,
            "served": True,
            "storage": True,
            "additionalPrinterColumns": [*self.columns, age],
            "subresources": {"status": {}, **self.subresources},
            "schema": {"openAPIV3Schema": self.schema()},
        }
        names = {"kind": self.kind, "plural": self.plural, "singular": self.kind.lower()}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{self.plural}.{GROUP}"},
            "spec": {
                "group": GROUP,
                "scope": "Namespaced",
                "names": names | {"shortNames": [self.short_name]},
                "versions": [version],
            },
        }


RECIPE = Resource(
    KIND,
    PLURAL,
    "mr",
    "What it takes to serve one model: checkpoint, engine, flags and GPUs.",
    Spec,
    Status,
    columns=[
        _column("Phase", ".status.phase"),
        _column("GPU", ".status.gpu"),
        _column("Model", ".status.model"),
        _column("Speculation", ".status.speculation"),
        _column("Ready", f"{_READY}.status"),
        _column("Reason", f"{_READY}.reason", wide=True),
        _column("Replicas", ".status.readyReplicas", "integer", wide=True),
        _column("Revision", ".status.revision", wide=True),
    ],
    subresources={
        "scale": {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        }
    },
)
BENCHMARK = Resource(
    BENCHMARK_KIND,
    BENCHMARK_PLURAL,
    "rbench",
    "Measures a ModelRecipe, or compares variants of it.",
    BenchmarkSpec,
    BenchmarkStatus,
    columns=[
        _column("Recipe", ".spec.recipe"),
        _column("Phase", ".status.phase"),
        _column("Cells", ".status.progress"),
        _column("Ready", f"{_READY}.status"),
        _column("Message", f"{_READY}.message", wide=True),
    ],
    subresources={},
)
