"""The Jobs that prepare a revision: the download, and the pull of the engine image."""

from collections.abc import Collection

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.installation import Installation
from modelrecipe.api.pod import Resources
from modelrecipe.hub import layout
from modelrecipe.pods.order import ORDER_VARIABLE, Order
from modelrecipe.render import pods
from modelrecipe.render.objects import child
from modelrecipe.render.revision import Revision
from modelrecipe.resolve.candidates import Recipe
from modelrecipe.resolve.flags import text_of

_PLACEMENT = ("affinity", "nodeSelector", "tolerations")
_FOR_EVERY_POD = ("securityContext", "imagePullSecrets", "priorityClassName")
_SMALL = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}}
# Xet sizes its buffers from the memory limit.
_DOWNLOAD = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"memory": "4Gi"}}


def weights_id(revision: Revision, claim_uid: str) -> str:
    """Stands for these files on this very volume."""
    return names.digest(claim_uid, sorted(part.marker for part in revision.parts))


def is_single_node(revision: Revision) -> bool:
    """Whether only one node at a time can mount the cache."""
    wanted = pods.claim_labels([revision.claim] if revision.claim else [])
    return bool(wanted.keys() & claim_labels(revision).keys())


def claim_labels(revision: Revision) -> Json:
    labels = revision.worker["metadata"]["labels"]
    return {key: value for key, value in labels.items() if key.startswith(pods.CLAIM_PREFIX)}


def _taken(revision: Revision, keys: Collection[str]) -> Json:
    return {key: value for key, value in revision.worker["spec"].items() if key in keys}


def _cache_volume(claim: str | None) -> Json:
    return {"name": pods.CACHE_VOLUME, "persistentVolumeClaim": {"claimName": claim}}


def _volume_pod(claim: str | None, image: str, environment: Json, given: Resources | None) -> Json:
    container = {
        "name": names.DOWNLOAD_POOL,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", "-m", "modelrecipe.pods.download"],
        "env": pods.variables({"HOME": pods.HOME, "HF_HUB_DISABLE_TELEMETRY": "1"} | environment),
        "resources": pods.resources(_DOWNLOAD, given),
        "volumeMounts": [
            {"name": pods.CACHE_VOLUME, "mountPath": layout.MOUNT},
            {"name": pods.HOME_VOLUME, "mountPath": pods.HOME},
        ],
        "securityContext": pods.CONFINED,
    }
    home = {"name": pods.HOME_VOLUME, "emptyDir": {}}
    return {"containers": [container], "volumes": [_cache_volume(claim), home]}


def download_job(
    recipe: Recipe,
    revision: Revision,
    installation: Installation,
    order: Order,
    identity: str,
    must_tolerate: bool = False,
) -> Json:
    """`identity` and all that shapes the pod go into the name, since a Job cannot be changed."""
    download, token = recipe.spec.download, recipe.spec.token_secret
    environment: Json = {}
    if proxy := installation.hub.proxy:  # Xet reads only these
        environment |= {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy}
    environment |= download.env or {}
    if token:
        environment["HF_TOKEN"] = pods.from_secret(token.name, token.key)
    labels, placement = beside_workers(revision, is_single_node(revision), must_tolerate)
    spec = {
        **_volume_pod(revision.claim, installation.image, environment, download.resources),
        **placement,
        "nodeSelector": placement.get("nodeSelector", {}) | (download.node_selector or {}),
        "tolerations": [*placement.get("tolerations", ()), *(download.tolerations or ())],
    }
    suffix = names.digest(identity, spec, order.hub.data())
    spec["containers"][0]["env"] += pods.variables({ORDER_VARIABLE: text_of(order.data())})
    return _job(recipe, names.DOWNLOAD_POOL, suffix, labels, spec)


def beside_workers(
    revision: Revision, shares_their_node: bool, must_tolerate: bool = False
) -> tuple[Json, Json]:
    """The labels and spec fields of a pod that mounts the workers' volumes.

    It tolerates their nodes only where it must, since an autoscaler could then wake one for it.
    """
    if not shares_their_node:
        return {}, _taken(revision, (*_FOR_EVERY_POD, *(["tolerations"] if must_tolerate else [])))
    spec = _taken(revision, (*_PLACEMENT, *_FOR_EVERY_POD))
    affinity = _without_anti_affinity(spec.get("affinity", {}))
    return claim_labels(revision), spec | {"affinity": affinity}


def survey_job(
    name: str, claim: str, single_node: bool, image: str, order: Order, like: Revision | None
) -> Json:
    """For `modelrecipe cache`. It belongs to no recipe, and goes wherever the volume is."""
    exclusive = [claim] if single_node else []
    spec = {
        **_volume_pod(
            claim, image, {ORDER_VARIABLE: text_of(order.data())}, Resources.model_validate(_SMALL)
        ),
        "securityContext": pods.pod_security(None),
        **(_taken(like, _FOR_EVERY_POD) if like else {}),
        "affinity": pods.beside_claims({}, exclusive),
        "tolerations": [{"operator": "Exists"}] if single_node else [],
        "restartPolicy": "Never",
        **pods.ISOLATED,
    }
    template = {"metadata": {"labels": pods.claim_labels(exclusive)}, "spec": pods.present(spec)}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": 600, "template": template},
    }


def _without_anti_affinity(affinity: Json) -> Json:
    """A helper pod is no replica, and need not keep away from one."""
    return {key: value for key, value in affinity.items() if key != "podAntiAffinity"}


def pull_job(recipe: Recipe, revision: Revision, hosts: list[str] | None, identity: str) -> Json:
    """Pulls the engine image while the weights download.

    With `hosts` it goes to one of those nodes and holds no GPU. Without, it asks for all that a
    worker needs, so that a new ReadWriteOnce volume is made on a node with room for one.
    """
    engine = revision.worker["spec"]["containers"][0]
    container = {key: engine[key] for key in ("image", "imagePullPolicy", "securityContext")}
    container |= {"name": names.PULL_POOL, "command": ["python3", "-c", ""], "resources": _SMALL}
    spec = _taken(revision, (*_PLACEMENT, *_FOR_EVERY_POD, "runtimeClassName"))
    if hosts is None:
        container["resources"] = engine["resources"]
        spec |= _taken(revision, ("resourceClaims",))
    else:
        affinity = _without_anti_affinity(spec.get("affinity", {}))
        spec["affinity"] = pods.on_nodes(affinity, [[pods.one_of(pods.HOSTNAME, hosts)]])
    if is_single_node(revision):
        spec["volumes"] = [_cache_volume(revision.claim)]
    labels = claim_labels(revision)
    suffix = names.digest(identity, revision.id, hosts is None)
    return _job(recipe, names.PULL_POOL, suffix, labels, spec | {"containers": [container]})


def _job(recipe: Recipe, pool: str, suffix: str, labels: Json, spec: Json) -> Json:
    own = names.labels(recipe.name, pool)
    # The kubelet retries with capped back-off, so a Job recovers by itself once its cause is gone.
    template = {
        "metadata": {"labels": own | labels},
        "spec": pods.present(spec | pods.ISOLATED | {"restartPolicy": "OnFailure"}),
    }
    head = child("batch/v1", "Job", recipe, names.child(recipe.name, pool, suffix), labels=own)
    return head | {"spec": {"backoffLimit": 2**31 - 1, "template": template}}
