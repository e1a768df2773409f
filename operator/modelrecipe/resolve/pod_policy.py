"""Keeps a recipe's author to what running a container in the namespace allows."""

from collections.abc import Iterator
from typing import Any

from modelrecipe.api.base import GROUP, Json
from modelrecipe.api.findings import Finding, Path, error
from modelrecipe.api.names import ENGINE_CONTAINER
from modelrecipe.api.pod import Pod
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import ENGINE_PORT, Spec

OWN_VOLUMES = "modelrecipe-"

_VOLUME_KEYS = {
    "name",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
}
_HARMLESS: dict[str, tuple[Any, ...]] = {
    "privileged": (False,),
    "allowPrivilegeEscalation": (False,),
    "procMount": ("Default",),
    "seLinuxOptions": ({},),
    "windowsOptions": ({},),
    "seccompProfile": ({"type": "RuntimeDefault"},),
    "appArmorProfile": ({"type": "RuntimeDefault"},),
}


def _holds(value: Any, key: str) -> bool:
    if isinstance(value, dict):
        return value.get(key) not in (None, 0, []) or _holds(list(value.values()), key)
    return isinstance(value, list) and any(_holds(item, key) for item in value)


def _privileges(pod: Json) -> Iterator[tuple[Path, str]]:
    for index, volume in enumerate(pod.get("volumes", ())):
        for kind in volume.keys() - _VOLUME_KEYS:
            yield ("volumes", index, kind), f"a {kind} volume"
        if _holds(volume, "serviceAccountToken"):
            yield ("volumes", index), "a service account's token"
    for index, container in enumerate(pod.get("containers", ())):
        context = container.get("securityContext")
        at: Path = ("containers", index, "securityContext")
        for key, value in context.items() if isinstance(context, dict) else ():
            if value not in _HARMLESS.get(key, (value,)) or _holds(value, "add"):
                yield (*at, key), f"this {key}"
        if _holds(container.get("ports"), "hostPort"):
            yield ("containers", index, "ports"), "a host port"
        if _holds([container.get(key) for key in container if key != "env"], "host"):
            yield ("containers", index), "a probe or hook that calls another host"
    for key in pod.get("annotations", ()):
        if key.startswith("container.apparmor.security."):
            yield ("annotations", key), "an AppArmor profile"
    if pod.get("priorityClassName", "").startswith("system-"):
        yield ("priorityClassName",), "a system priority"


def privilege_findings(root: Path, pod: Json) -> Iterator[Finding]:
    for path, what in _privileges(pod):
        yield error(
            Reason.POD_NOT_ALLOWED,
            (*root, "pod", *path),
            f"a recipe may not use {what}",
            "Remove it, or have the installation set allowPrivilegedPods",
        )


def pod_findings(pod: Pod, spec: Spec) -> Iterator[Finding]:
    def invalid(path: Path, message: str, fix: str) -> Finding:
        return error(Reason.INVALID_FIELD, path, message, fix)

    for field, entries in (("labels", pod.labels), ("annotations", pod.annotations)):
        for key in (key for key in entries or () if key.partition("/")[0].endswith(GROUP)):
            yield invalid(("pod", field, key), "this key is the operator's", "Use another prefix")
    for index, container in enumerate(pod.containers or ()):
        if not container.get("image") or container.get("name") in (None, ENGINE_CONTAINER):
            message = f"a container needs an image, and a name other than {ENGINE_CONTAINER}"
            yield invalid(("pod", "containers", index), message, "Give it both")
    volumes = [str(volume.get("name")) for volume in pod.volumes or ()]
    for index in (i for i, name in enumerate(volumes) if name.startswith(OWN_VOLUMES)):
        message = f"names that start with {OWN_VOLUMES} are the operator's"
        yield invalid(("pod", "volumes", index), message, "Rename it")
    for index, mount in enumerate(pod.volume_mounts or ()):
        if mount.get("name") not in volumes or not mount.get("mountPath"):
            message = "a mount needs a mountPath, and the name of one of pod.volumes"
            yield invalid(("pod", "volumeMounts", index), message, "Give it both")
    is_guarded_by_the_engine_alone = spec.api_key_secret and not spec.frontend.checks_api_key
    if spec.frontend.port != ENGINE_PORT and not pod.containers:
        message = f"the engine listens on {ENGINE_PORT}, and there is no other container"
        yield invalid(("frontend", "port"), message, "Remove it, or add pod.containers")
    elif spec.frontend.port != ENGINE_PORT and is_guarded_by_the_engine_alone:
        yield error(
            Reason.POD_NOT_ALLOWED,
            ("frontend", "port"),
            "clients would reach an extra container, which apiKeySecret does not guard",
            "Set frontend.checksApiKey if that container checks the key itself",
        )
