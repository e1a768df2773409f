"""A revision as a DynamoGraphDeployment: a frontend and an aggregated worker."""

import re

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.engines import dynamo
from modelrecipe.hub import layout
from modelrecipe.render import jobs, launch, objects, pods
from modelrecipe.render.revision import Revision
from modelrecipe.resolve.content import FILES_MOUNT
from modelrecipe.resolve.pod_policy import OWN_VOLUMES
from modelrecipe.resolve.settings import Settings
from modelrecipe.resolve.sources import VOLUMES_MOUNT

_KEPT = ("image", "imagePullPolicy", "securityContext")
# Dynamo's operator brings its own, and its pods find each other through the API server.
_LEFT_TO_DYNAMO = ("automountServiceAccountToken", "terminationGracePeriodSeconds")
_SMALL = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}}
_FRONTEND = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "16Gi"}}
_AWAIT_FILES = (
    "import os, sys, time\nwhile not all(map(os.path.exists, sys.argv[1:])): time.sleep(2)"
)


def files(settings: Settings, revision: Revision) -> list[Json]:
    """The recipe's inline files. No launcher runs under Dynamo."""
    own = {key: text for key, text in revision.files.items() if key.startswith("files.")}
    return [objects.files(settings.recipe, revision) | {"data": own}] if own else []


def _storage(revision: Revision, mounts: list[Json]) -> list[Json]:
    used = {mount["name"] for mount in mounts}
    return [volume for volume in revision.worker["spec"]["volumes"] if volume["name"] in used]


def _worker(settings: Settings, revision: Revision) -> Json:
    metadata, spec = revision.worker["metadata"], revision.worker["spec"]
    engine, *sidecars = spec["containers"]
    unused = (launch.LAUNCHER_MOUNT, launch.COMPILED_MOUNT, "/dev/shm")
    mounts = [mount for mount in engine["volumeMounts"] if mount["mountPath"] not in unused]
    variables = engine["env"]
    if settings.engine.name == "sglang" and settings.setup.drafting:
        # As in Dynamo's own recipe for MTP. The empty value turns a metrics feed off.
        variables = [*pods.variables({"DYN_FORWARDPASS_METRIC_PORT": ""}), *variables]
    common = {key: engine[key] for key in _KEPT}
    main = common | {
        "name": "main",
        "command": settings.command[:3],
        "args": [pods.literal(word) for word in settings.command[3:]],
        "env": list({variable["name"]: variable for variable in variables}.values()),
        "resources": engine["resources"],
        "volumeMounts": mounts,
    }
    # All is applied at once, and the engine must not load half a download.
    markers = [f"{layout.MOUNT}/{part.marker}" for part in revision.parts]
    wait = common | {
        "name": "await-weights",
        "command": ["python3", "-c", _AWAIT_FILES, *markers],
        "resources": _SMALL,
        "volumeMounts": [mount for mount in mounts if mount["mountPath"] == layout.MOUNT],
    }
    every = [
        mount for container in (main, *sidecars) for mount in container.get("volumeMounts", ())
    ]
    pod = {key: value for key, value in spec.items() if key not in _LEFT_TO_DYNAMO} | {
        "initContainers": [wait] if markers else None,
        "containers": [main, *sidecars],
        "volumes": _storage(revision, every),
    }
    ours = (names.RECIPE, names.POOL, names.REVISION)
    labels = {key: value for key, value in metadata["labels"].items() if key not in ours}
    shm = next(v["emptyDir"] for v in spec["volumes"] if v["name"] == f"{OWN_VOLUMES}shm")
    nodes = settings.candidate.worker.nodes or 1
    return {
        "podTemplate": pods.present(
            {"metadata": pods.present(metadata | {"labels": labels}), "spec": pods.present(pod)}
        ),
        "sharedMemorySize": shm["sizeLimit"],
        **({"multinode": {"nodeCount": nodes}} if nodes > 1 else {}),
    }


def _frontend(settings: Settings, revision: Revision) -> Json:
    engine = revision.worker["spec"]["containers"][0]
    # It reads the tokenizer and the template from the paths that the worker registers.
    read = (layout.MOUNT, VOLUMES_MOUNT, FILES_MOUNT, pods.HOME)
    mounts = [mount for mount in engine["volumeMounts"] if mount["mountPath"].startswith(read)]
    arguments = ["--http-host", "0.0.0.0", "--http-port", str(objects.SERVICE_PORT)]
    if settings.recipe.spec.frontend.is_routed:
        arguments += ["--router-mode", "kv", "--no-router-kv-events"]
    main = {key: engine[key] for key in _KEPT} | {
        "name": "main",
        "command": ["python3", "-m", "dynamo.frontend"],
        "args": arguments,
        "env": pods.variables({"HOME": pods.HOME, "HF_HUB_OFFLINE": "1"}),
        "resources": _FRONTEND,
        "volumeMounts": mounts,
    }
    labels, placement = jobs.beside_workers(revision, bool(jobs.claim_labels(revision)))
    spec = pods.present({"containers": [main], "volumes": _storage(revision, mounts), **placement})
    return {
        "podTemplate": pods.present({"metadata": pods.present({"labels": labels}), "spec": spec})
    }


def graph(settings: Settings, revision: Revision, replicas: int) -> Json:
    recipe = settings.recipe
    has_version = re.search(r":v?\d+\.\d+\.\d+[^:/@]*$", settings.image)
    version = {} if has_version else {"runtimeVersionOverride": dynamo.VERSION}
    components = [
        {"name": "Frontend", "type": "frontend", "replicas": 1} | _frontend(settings, revision),
        {"name": "worker", "type": "worker", "replicas": replicas} | _worker(settings, revision),
    ]
    head = objects.child(
        "nvidia.com/v1beta1", "DynamoGraphDeployment", recipe, names.child(recipe.name)
    )
    spec = {
        "backendFramework": settings.engine.name,
        "components": [c | version for c in components],
    }
    return head | {"spec": spec}
