"""Pieces that the worker, download and image-pull pods share."""

import re
from collections.abc import Iterable

from modelrecipe.api import names
from modelrecipe.api.base import GROUP, Json, quantity
from modelrecipe.api.installation import Gpu
from modelrecipe.api.pod import Identity, Resources
from modelrecipe.resolve.candidates import merged
from modelrecipe.resolve.flags import text_of
from modelrecipe.resolve.pod_policy import OWN_VOLUMES

USER = 1000
HOME = "/home/modelrecipe"
HOSTNAME = "kubernetes.io/hostname"
CACHE_VOLUME = f"{OWN_VOLUMES}cache"
HOME_VOLUME = f"{OWN_VOLUMES}home"
CLAIM_PREFIX = f"claim.{GROUP}/"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# A Service named vllm would inject VLLM_PORT, which stops vLLM.
ISOLATED = {"enableServiceLinks": False, "automountServiceAccountToken": False}


def present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}


def literal(text: str) -> str:
    """Text that the kubelet's expansion of $(NAME) and $$ leaves as it is."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def variables(values: Json) -> list[Json]:
    return [
        {"name": name} | (value if isinstance(value, dict) else {"value": literal(text_of(value))})
        for name, value in sorted(values.items())
    ]


def from_secret(name: str, key: str) -> Json:
    return {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def pod_security(identity: Identity | None) -> Json:
    context: Json = {"runAsUser": USER, "runAsGroup": USER, "fsGroup": USER}
    context |= identity.data() if identity else {}
    return context | {
        "runAsNonRoot": context["runAsUser"] != 0,
        "fsGroupChangePolicy": "OnRootMismatch",  # the default walks the whole volume at each mount
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def resources(defaults: Json, given: Resources | None) -> Json:
    """Our defaults give way wherever they would contradict what is given."""
    stated = given.data() if given else {}
    both = merged(defaults, stated)
    requests, limits = dict(both["requests"]), dict(both["limits"])
    for name in requests.keys() & limits.keys():
        if quantity(requests[name]) > quantity(limits[name]):
            if name not in stated.get("requests", {}):
                requests[name] = limits[name]
            elif name not in stated.get("limits", {}):
                limits[name] = requests[name]
    return {
        "requests": {name: text_of(amount) for name, amount in requests.items()},
        "limits": {name: text_of(amount) for name, amount in limits.items()},
    }


def tolerations(gpu: Gpu) -> list[Json]:
    if gpu.resource is None:
        return []
    taints = [{"key": gpu.resource, "operator": "Exists"}, {"key": "sku", "value": "gpu"}]
    if gpu.arch == "arm64":
        taints.append({"key": "kubernetes.io/arch", "value": "arm64"})
    return [taint | {"effect": "NoSchedule"} for taint in taints]


def one_of(key: str, values: Iterable[str]) -> Json:
    return {"key": key, "operator": "In", "values": list(values)}


def on_nodes(affinity: Json, alternatives: list[list[Json]]) -> Json:
    """`affinity`, narrowed to nodes that meet all expressions of one alternative."""
    if not alternatives:
        return affinity
    terms = affinity.get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    narrowed = [
        term | {"matchExpressions": [*term.get("matchExpressions", ()), *expressions]}
        for term in terms
        for expressions in alternatives
    ]
    return merged(affinity, {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": narrowed}}})


def on_gpu(affinity: Json, gpu: Gpu) -> Json:
    return on_nodes(affinity, [[one_of(key, values)] for key, values in gpu.labels.items()])


def claim_labels(claims: Iterable[str]) -> dict[str, str]:
    return {CLAIM_PREFIX + names.slug(claim): "mounted" for claim in claims}


def beside_claims(affinity: Json, claims: Iterable[str]) -> Json:
    """Keeps all pods of a ReadWriteOnce claim on one node. The first may go anywhere."""
    terms = [
        {"labelSelector": {"matchLabels": claim_labels([claim])}, "topologyKey": HOSTNAME}
        for claim in claims
    ]
    given = affinity.get("podAffinity", {}).get(REQUIRED, [])
    return merged(affinity, {"podAffinity": {REQUIRED: [*given, *terms]}}) if terms else affinity
