"""A recipe's lasting children: claim, stored revision, files, workers, Service and budget."""

from typing import Literal

from modelrecipe.api import names
from modelrecipe.api.base import GIB, GROUP_API_VERSION, GROUP_KIND, Json, gibibytes, seconds
from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.api.worker import Cache
from modelrecipe.render.pods import present
from modelrecipe.render.revision import Revision
from modelrecipe.render.worker import UNKNOWN_SIZE
from modelrecipe.resolve.candidates import Recipe

SERVICE_PORT = 8000
ENGINE_SERVICE_PORT = 8001
COMPILE_CACHE_SIZE = 10 * GIB
MANY, ONCE = "ReadWriteMany", "ReadWriteOnce"

Strategy = Literal["surge", "replace", "clear"]
STRATEGIES: dict[Strategy, Json] = {
    "surge": {"maxSurge": 1, "maxUnavailable": 0},
    "replace": {"maxSurge": 0, "maxUnavailable": 1},
    "clear": {"maxSurge": 0, "maxUnavailable": "100%"},
}


def child(api_version: str, kind: str, recipe: Recipe, name: str, **metadata: Json) -> Json:
    labels = names.labels(recipe.name) | metadata.pop("labels", {})
    own = {"name": name, "namespace": recipe.namespace, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": present(own | metadata)}


def claim_size(revision: Revision, cache: Cache, mode: str) -> str:
    """Room for an update's weights beside those that serve, and on ReadWriteMany for the other
    targets' too, since a fallback shares the volume."""
    own = {part.repo for part in revision.parts}
    others = [known.facts.size or 0 for known in revision.known if known.repo not in own]
    sizes = [revision.size or UNKNOWN_SIZE, *(others if mode == MANY else ())]
    return str(cache.size or gibibytes(sum(sizes) + max(sizes) + COMPILE_CACHE_SIZE))


def claim(
    recipe: Recipe, name: str, gpu: str, size: str, mode: str, class_name: str | None
) -> Json:
    spec = {
        "accessModes": [mode],
        "resources": {"requests": {"storage": size}},
        "storageClassName": class_name,
    }
    head = child("v1", "PersistentVolumeClaim", recipe, name, annotations={names.GPU: gpu})
    return head | {"spec": present(spec)}


def stored_revision(recipe: Recipe, revision: Revision, number: int) -> Json:
    labels = {names.REVISION: revision.id, names.KEY: revision.key}
    labels |= {names.CLAIM: names.slug(revision.claim)} if revision.claim else {}
    name = names.child(recipe.name, revision.id)
    head = child("apps/v1", "ControllerRevision", recipe, name, labels=labels)
    return head | {"revision": number, "data": revision.packed()}


def files(recipe: Recipe, revision: Revision) -> Json:
    name = names.child(recipe.name, revision.id)
    head = child("v1", "ConfigMap", recipe, name, labels={names.REVISION: revision.id})
    return head | {"immutable": True, "data": revision.all_files}


def workers(recipe: Recipe, revision: Revision, replicas: int, strategy: Strategy) -> Json:
    if revision.followers is None:
        return deployment(recipe, names.WORKER_POOL, revision.worker, replicas, strategy)
    spec = {
        "replicas": replicas,
        # A leader is ready only with its followers, so they cannot wait for that.
        "startupPolicy": "LeaderCreated",
        "rolloutStrategy": {
            "type": "RollingUpdate",
            "rollingUpdateConfiguration": STRATEGIES[strategy],
        },
        "leaderWorkerTemplate": {
            "size": 1 + revision.followers.size,
            "restartPolicy": "RecreateGroupOnPodRestart",
            "leaderTemplate": revision.worker,
            "workerTemplate": revision.followers.template,
        },
    }
    name = names.child(recipe.name, names.WORKER_POOL)
    return child(GROUP_API_VERSION, GROUP_KIND, recipe, name) | {"spec": spec}


def deployment(
    recipe: Recipe, pool: str, template: Json, replicas: int, strategy: Strategy
) -> Json:
    rollout = recipe.spec.rollout
    image_pull = 3600
    deadline = seconds(rollout.placement_timeout) + image_pull + seconds(rollout.startup_timeout)
    head = child("apps/v1", "Deployment", recipe, names.child(recipe.name, pool))
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": names.labels(recipe.name, pool)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": STRATEGIES[strategy]},
        "progressDeadlineSeconds": deadline,
        "revisionHistoryLimit": 2,
        "template": template,
    }
    return head | {"spec": spec}


def service_name(recipe: str) -> str:
    return names.child(recipe, "frontend")


def service(recipe: Recipe, pool: str) -> Json:
    frontend = recipe.spec.frontend
    ports: list[Json] = [{"name": "http", "port": SERVICE_PORT, "targetPort": "http"}]
    if frontend.port != ENGINE_PORT:
        ports.append({"name": "engine", "port": ENGINE_SERVICE_PORT, "targetPort": ENGINE_PORT})
    annotations = frontend.service.annotations or {}
    head = child("v1", "Service", recipe, service_name(recipe.name), annotations=annotations)
    selector = names.labels(recipe.name, pool)
    return head | {"spec": {"type": frontend.service.type, "selector": selector, "ports": ports}}


def disruption_budget(recipe: Recipe) -> Json:
    name = names.child(recipe.name, names.WORKER_POOL)
    # Evicting a follower takes its whole group down.
    pools = {
        "key": names.POOL,
        "operator": "In",
        "values": [names.WORKER_POOL, names.FOLLOWER_POOL],
    }
    spec = {
        "maxUnavailable": 1,
        "selector": {"matchLabels": names.labels(recipe.name), "matchExpressions": [pools]},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return child("policy/v1", "PodDisruptionBudget", recipe, name) | {"spec": spec}
