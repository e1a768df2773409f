"""A model as a structural schema, the form of OpenAPI that Kubernetes takes."""

import re

from modelrecipe.api.base import Json, Model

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
