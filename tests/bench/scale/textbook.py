"""The same objects from an operator as kopf's manual writes one: handlers and the typed client."""

import json
import os
from pathlib import Path

import kopf
from kubernetes import client, config

from bench.scale.objects import objects_of

TEMPLATES = json.loads(Path(os.environ["TEMPLATES"]).read_text())
config.load_kube_config()
api = client.ApiClient()
core, apps, batch = client.CoreV1Api(api), client.AppsV1Api(api), client.BatchV1Api(api)
CREATE = {
    "ConfigMap": core.create_namespaced_config_map,
    "ControllerRevision": apps.create_namespaced_controller_revision,
    "Deployment": apps.create_namespaced_deployment,
    "Job": batch.create_namespaced_job,
    "PersistentVolumeClaim": core.create_namespaced_persistent_volume_claim,
    "Service": core.create_namespaced_service,
}


def create(objects, namespace, owners):
    for obj in objects:
        obj["metadata"]["ownerReferences"] = owners
        try:
            CREATE[obj["kind"]](namespace, obj)
        except client.ApiException as refusal:
            if refusal.status != 409:
                raise


@kopf.on.create("modelrecipes")
def download(name, namespace, body, patch, **_):
    create(objects_of(TEMPLATES, name)[0], namespace, [kopf.build_owner_reference(body)])
    patch.status["phase"] = "Downloading"


@kopf.on.event("jobs", labels={"modelrecipe.dev/pool": "download"})
def serve(namespace, labels, meta, status, **_):
    if status.get("succeeded"):
        recipe = labels["modelrecipe.dev/recipe"]
        create(objects_of(TEMPLATES, recipe)[1], namespace, meta["ownerReferences"])
