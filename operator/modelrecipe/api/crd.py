"""The CustomResourceDefinition, generated from the models."""

import re

from modelrecipe.api.base import GROUP, KIND, PLURAL, VERSION, Json, Model, rules
from modelrecipe.api.names import MAX_NAME, NAME_PATTERN, NAME_RULE
from modelrecipe.api.recipe import Spec
from modelrecipe.api.status import Status

_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = (
    # name, type, path, shown only with -o wide
    ("Phase", "string", ".status.phase", False),
    ("GPU", "string", ".status.gpu", False),
    ("Model", "string", ".status.model", False),
    ("Speculation", "string", ".status.speculation", False),
    ("Ready", "string", f"{_READY}.status", False),
    ("Reason", "string", f"{_READY}.reason", True),
    ("Replicas", "integer", ".status.readyReplicas", True),
    ("Revision", "string", ".status.revision", True),
    ("Age", "date", ".metadata.creationTimestamp", False),
)
_NOT_STRUCTURAL = {"$defs", "$ref", "anyOf", "title", "propertyNames", "patternProperties"}


def structural_schema(model: type[Model]) -> Json:
    schema = model.model_json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(node: Json, definitions: Json) -> Json:
    inner: Json = {}
    if "$ref" in node:
        inner = _structural(definitions[node["$ref"].rpartition("/")[2]], definitions)
    elif "anyOf" in node:
        (only,) = (choice for choice in node["anyOf"] if choice.get("type") != "null")
        inner = _structural(only, definitions)
    own = {k: v for k, v in node.items() if k not in _NOT_STRUCTURAL and v is not None}
    if "patternProperties" in node:
        (own["additionalProperties"],) = node["patternProperties"].values()
    if own.get("additionalProperties") is False:
        del own["additionalProperties"]
    for key in own.keys() & {"items", "additionalProperties"}:
        own[key] = _structural(own[key], definitions)
    if "properties" in own:
        own["properties"] = {k: _structural(v, definitions) for k, v in own["properties"].items()}
    if "exclusiveMinimum" in own:
        own |= {"minimum": own["exclusiveMinimum"], "exclusiveMinimum": True}
    if "description" in own:
        own["description"] = re.sub(r"\s+", " ", own["description"])
    return inner | own


def recipe_schema() -> Json:
    # kstatus takes an object with no status for finished, so there is always one.
    status = {"description": "What the operator saw.", "default": {"observedGeneration": -1}}
    name = "self.metadata.name"
    return {
        "type": "object",
        "description": "What it takes to serve one model: checkpoint, engine, flags and GPUs.",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string", "description": f"{GROUP}/{VERSION}"},
            "kind": {"type": "string", "description": KIND},
            "metadata": {"type": "object"},
            "spec": structural_schema(Spec) | {"description": "What to serve, and how."},
            "status": structural_schema(Status) | status,
        },
        **rules((f"size({name}) <= {MAX_NAME} && {name}.matches(r'{NAME_PATTERN}')", NAME_RULE)),
    }


def recipe_crd() -> Json:
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [
            {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})
            for name, kind, path, wide in _COLUMNS
        ],
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            },
        },
        "schema": {"openAPIV3Schema": recipe_schema()},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": KIND,
                "plural": PLURAL,
                "singular": KIND.lower(),
                "shortNames": ["mr"],
            },
            "versions": [version],
        },
    }
