"""Pod states that a real kubelet reports and the local node does not."""

from modelrecipe.api import names
from modelrecipe.plan import pods


def worker(*statuses):
    metadata = {"labels": names.labels("m", names.WORKER_POOL)}
    return {"metadata": metadata, "status": {"containerStatuses": list(statuses)}}


def ended(name="engine", **terminated):
    return {"name": name, "state": {"waiting": {}}, "lastState": {"terminated": terminated}}


def test_a_node_restart_is_no_crash():
    assert pods.trouble(worker(ended(exitCode=255, reason="Unknown")), []) is None


def test_an_old_driver_is_named_although_there_is_no_log():
    pod = worker(
        ended(exitCode=128, message="requirement error: unsatisfied condition: cuda>=13.0")
    )
    assert pods.trouble(pod, []).reason == "DriverTooOld"


def test_an_extra_containers_crash_is_not_the_engines_whatever_its_name():
    running = {"name": "engine", "state": {"running": {}}}
    found = pods.trouble(worker(ended("download", exitCode=1), running), [])
    assert (found.reason, found.is_crash) == ("SidecarCrashed", False)


def test_a_volume_that_cannot_attach_is_named_from_its_event():
    event = {"reason": "FailedAttachVolume", "message": "Multi-Attach error"}
    assert pods.trouble(worker(), [event]).reason == "VolumeUnreachable"
