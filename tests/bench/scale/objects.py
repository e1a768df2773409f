"""The objects that the operator made for one recipe, as a template for other writers."""

import json

SAMPLE = "sample-recipe"
BEFORE_THE_DOWNLOAD = ("PersistentVolumeClaim", "ControllerRevision", "Job")
AFTER_IT = ("ConfigMap", "Service", "Deployment")


def as_template(obj, kind):
    metadata = {key: obj["metadata"].get(key) for key in ("name", "labels", "annotations")}
    spec = {k: v for k, v in obj.get("spec", {}).items() if not k.startswith("clusterIP")}
    if kind.name == "Job":
        labels = spec["template"]["metadata"]["labels"]
        spec["template"]["metadata"] = {
            "labels": {k: v for k, v in labels.items() if "modelrecipe" in k}
        }
        del spec["selector"]
    head = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    rest = {key: obj[key] for key in ("data", "immutable", "revision") if key in obj}
    return json.dumps(head | rest | ({"spec": spec} if spec else {}))


def objects_of(templates, name):
    return [[json.loads(text.replace(SAMPLE, name)) for text in stage] for stage in templates]
