"""What a pod's status and Events say of it."""

from dataclasses import dataclass

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.reasons import Reason
from modelrecipe.plan.observed import condition, created, is_leaving, label, moment
from modelrecipe.pods.order import Outcome

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_CONFIG_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SETUP_EVENTS = {
    "FailedAttachVolume": (Reason.VOLUME_UNREACHABLE, "Check cache.accessMode and the claim"),
    "FailedMount": (Reason.CONTAINER_CONFIG, "Check files, pod.volumes and the claim"),
    "FailedCreatePodSandBox": (Reason.CONTAINER_CONFIG, "Check pod.runtimeClassName and the node"),
}
_MEMORY_FIELDS = {
    names.ENGINE_CONTAINER: "pod.resources.limits.memory",
    names.DOWNLOAD_POOL: "download.resources.limits.memory",
}
# The node restarted under the container, which says nothing of the recipe.
_NODE_FAULTS = ("Unknown", "ContainerStatusUnknown")


@dataclass(frozen=True)
class Trouble:
    reason: str
    message: str
    is_crash: bool = False
    """The pod's main program ran and failed."""


def is_live(pod: Json) -> bool:
    return not is_leaving(pod) and pod["status"].get("phase") not in ("Failed", "Succeeded")


def is_ready(pod: Json) -> bool:
    """A follower has no probe, so its condition says nothing."""
    is_probed = label(pod, names.POOL) != names.FOLLOWER_POOL
    return is_probed and is_live(pod) and condition(pod, "Ready") is not None


def is_placed(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName"))


def placed_at(pod: Json) -> float:
    scheduled = condition(pod, "PodScheduled")
    return moment(scheduled["lastTransitionTime"]) if scheduled else created(pod)


def main_container(pod: Json) -> Json:
    pool = label(pod, names.POOL) or names.DOWNLOAD_POOL
    wanted = names.ENGINE_CONTAINER if pool in (names.WORKER_POOL, names.FOLLOWER_POOL) else pool
    statuses = pod["status"].get("containerStatuses", ())
    return next((status for status in statuses if status["name"] == wanted), {"state": {}})


def last_exit(container: Json) -> Json | None:
    ended: Json | None = container["state"].get("terminated")
    return ended or container.get("lastState", {}).get("terminated")


def outcome(ended: Json | None) -> Outcome | None:
    """What one of our programs left as its termination message."""
    try:
        said = Outcome.model_validate_json((ended or {}).get("message") or "")
    except ValidationError:
        return None
    return said if said.reason in set(Reason) else None


def trouble(pod: Json, events: list[Json]) -> Trouble | None:
    """Why a placed pod is not ready, if something is wrong."""
    main = main_container(pod)
    others = [c for c in pod["status"].get("containerStatuses", ()) if c is not main]
    for container in (main, *others):
        is_follower = label(pod, names.POOL) == names.FOLLOWER_POOL
        if container.get("ready") and not is_follower:
            continue
        if found := _stuck(container) or _crash(container, container is main):
            return found
    if "running" not in main["state"]:
        for event in reversed(events):
            if event.get("reason") in _SETUP_EVENTS:
                reason, fix = _SETUP_EVENTS[event["reason"]]
                return Trouble(reason, f"{event.get('message', '')[:400]} -- {fix}.")
    return None


def _stuck(container: Json) -> Trouble | None:
    waiting = container["state"].get("waiting", {})
    if waiting.get("reason") in _PULL_FAILURES:  # the kubelet alternates among them
        fix = "Check image, engineVersion and pod.imagePullSecrets"
        return Trouble(Reason.IMAGE_PULL_FAILED, f"{container['image']} cannot be pulled -- {fix}.")
    if waiting.get("reason") not in _CONFIG_FAILURES:
        return None
    message = waiting.get("message", "")[:400]
    if container["name"] == names.DOWNLOAD_POOL and "secret" in message.lower():
        reason = Reason.TOKEN_KEY_MISSING if "find key" in message else Reason.TOKEN_SECRET_MISSING
        return Trouble(reason, f"{message} -- Create it, or correct tokenSecret.")
    return Trouble(Reason.CONTAINER_CONFIG, f"{message} -- Check apiKeySecret, env and pod.")


def _crash(container: Json, is_main: bool) -> Trouble | None:
    ended = last_exit(container)
    if not ended or ended.get("reason") in _NODE_FAULTS:
        return None
    if ended.get("reason") == "OOMKilled":
        field = _MEMORY_FIELDS.get(container["name"], "its limit in pod.containers")
        message = f"The container {container['name']} was OOMKilled -- Raise {field}."
        return Trouble(Reason.OUT_OF_HOST_MEMORY, message, is_main)
    if not is_main:
        message = f"{container['name']} exited with status {ended['exitCode']} -- Read its log."
        return Trouble(Reason.SIDECAR_CRASHED, message)
    if ended["exitCode"] == 0:
        return None
    if said := outcome(ended):
        return Trouble(said.reason, said.message, True)
    text = (ended.get("message") or "")[:400]
    if "unsatisfied condition: cuda" in text:
        fix = "Upgrade the node's driver, or set image to a build for an older CUDA"
        return Trouble(Reason.DRIVER_TOO_OLD, f"{text} -- {fix}.", True)
    is_download = container["name"] == names.DOWNLOAD_POOL
    message = f"{container['name']} exited with status {ended['exitCode']}. {text}".strip()
    reason = Reason.DOWNLOAD_FAILED if is_download else Reason.ENGINE_CRASHED
    return Trouble(reason, f"{message} -- Read the pod's log, and check image.", True)
