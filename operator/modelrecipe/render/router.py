"""The pool in front of the workers: vLLM's cache-aware router, behind nginx.

It serves both engines. SGLang's own router drops request fields, keeps pods that are not ready,
and lets keyless callers open its circuit breakers.
"""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.installation import Installation
from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.render import objects, pods
from modelrecipe.render.revision import Revision
from modelrecipe.render.worker import GRACE_SECONDS, PRE_STOP_SECONDS
from modelrecipe.resolve.candidates import Recipe

if TYPE_CHECKING:
    import jinja2

ROUTER_IMAGE = "vllm/vllm-router:v0.1.17"
NGINX_IMAGE = "nginx:1.30-alpine"
REQUEST_SECONDS = 24 * 3600

_ROUTER_PORT = 30000
_OUTBOUND = "127.0.0.1:30001"
# Nothing else of a recipe reaches this pod, so its author cannot run code with the pod's token.
_INHERITED = ("imagePullSecrets", "priorityClassName", "securityContext", "tolerations")
_RBAC = "rbac.authorization.k8s.io"
_ACCOUNT_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def pool_name(recipe: str) -> str:
    return names.child(recipe, names.ROUTER_POOL)


def _child(api_version: str, kind: str, recipe: Recipe, name: str | None = None) -> Json:
    labels = {names.POOL: names.ROUTER_POOL}
    return objects.child(api_version, kind, recipe, name or pool_name(recipe.name), labels=labels)


def workers_service(recipe: Recipe) -> Json:
    """For the requests that bypass the router."""
    spec = {
        "selector": names.labels(recipe.name, names.WORKER_POOL),
        "ports": [{"name": "http", "port": objects.SERVICE_PORT, "targetPort": "http"}],
    }
    return _child("v1", "Service", recipe, names.child(recipe.name, "direct")) | {"spec": spec}


def access(recipe: Recipe) -> list[Json]:
    own = pool_name(recipe.name)
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": own},
        "subjects": [{"kind": "ServiceAccount", "name": own}],
    }
    return [
        _child("v1", "ServiceAccount", recipe) | {"automountServiceAccountToken": False},
        _child(f"{_RBAC}/v1", "Role", recipe) | {"rules": [rule]},
        _child(f"{_RBAC}/v1", "RoleBinding", recipe) | binding,
    ]


@cache
def _template() -> "jinja2.Template":
    import jinja2  # slow to import, and most recipes have no router

    text = files(__package__).joinpath("nginx.conf.jinja").read_text("utf-8")
    return jinja2.Environment(trim_blocks=True, lstrip_blocks=True).from_string(text)


def configuration(recipe: Recipe) -> Json:
    text = _template().render(
        port=objects.SERVICE_PORT,
        router=f"127.0.0.1:{_ROUTER_PORT}",
        outbound=_OUTBOUND,
        workers=f"{workers_service(recipe)['metadata']['name']}:{objects.SERVICE_PORT}",
        request_seconds=REQUEST_SECONDS,
    )
    head = _child("v1", "ConfigMap", recipe, f"{pool_name(recipe.name)}-{names.digest(text)}")
    return head | {"immutable": True, "data": {"nginx.conf": text}}


def _router(recipe: Recipe, installation: Installation) -> Json:
    # No --api-key: the router would lend it to callers who have none. It passes theirs on.
    arguments = [
        "--host=127.0.0.1",
        f"--port={_ROUTER_PORT}",
        "--prometheus-host=127.0.0.1",
        "--policy=cache_aware",
        # The default of 64 leaves replicas idle when all prompts share one system prompt.
        "--balance-abs-threshold=8",
        f"--request-timeout-secs={REQUEST_SECONDS}",
        "--worker-startup-check-interval=1",
        "--log-level=warning",
        "--service-discovery",
        "--service-discovery-namespace=$(NAMESPACE)",
        f"--service-discovery-port={ENGINE_PORT}",
        "--selector",
        *names.selector(recipe.name, names.WORKER_POOL).split(","),
    ]
    namespace = {"valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    return {
        "name": names.ROUTER_POOL,
        "image": installation.mirrored(ROUTER_IMAGE),
        "command": ["vllm-router"],
        "args": arguments,
        "env": pods.variables({"NAMESPACE": namespace, "HTTP_PROXY": f"http://{_OUTBOUND}"}),
        "resources": {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"memory": "8Gi"}},
        "volumeMounts": [{"name": "account", "mountPath": _ACCOUNT_MOUNT, "readOnly": True}],
        "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS + 1}}},
        "securityContext": pods.CONFINED,
    }


def _nginx(installation: Installation) -> Json:
    return {
        "name": "nginx",
        "image": installation.mirrored(NGINX_IMAGE),
        "command": ["nginx", "-e", "stderr", "-c", "/config/nginx.conf"],
        "ports": [{"name": "http", "containerPort": objects.SERVICE_PORT}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "2Gi"}},
        "volumeMounts": [
            {"name": "config", "mountPath": "/config", "readOnly": True},
            {"name": "scratch", "mountPath": "/tmp"},
        ],
        "readinessProbe": {"httpGet": {"path": "/readiness", "port": "http"}, "periodSeconds": 1},
        # The image's stop signal is SIGQUIT, on which nginx finishes its requests.
        "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
        "securityContext": pods.CONFINED,
    }


def deployment(
    recipe: Recipe, revision: Revision, installation: Installation, replicas: int, address: str = ""
) -> Json:
    """One pod, since each would have its own idea of the caches. `address` is the direct Service's:
    nginx looks it up once, so a new one takes a new pod."""
    account = [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
        {
            "downwardAPI": {
                "items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]
            }
        },
    ]
    spec = {
        "containers": [_router(recipe, installation), _nginx(installation)],
        "volumes": [
            {"name": "account", "projected": {"sources": account}},
            {"name": "config", "configMap": {"name": configuration(recipe)["metadata"]["name"]}},
            {"name": "scratch", "emptyDir": {}},
        ],
        "serviceAccountName": pool_name(recipe.name),
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        **{key: value for key, value in revision.worker["spec"].items() if key in _INHERITED},
        **pods.ISOLATED,
    }
    labels = names.labels(recipe.name, names.ROUTER_POOL)
    metadata = {"labels": labels, "annotations": {names.DIRECT: address}}
    template = {"metadata": metadata, "spec": spec}
    made = objects.deployment(recipe, names.ROUTER_POOL, template, min(1, replicas), "surge")
    return made | _child("apps/v1", "Deployment", recipe)
