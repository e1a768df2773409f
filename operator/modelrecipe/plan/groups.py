"""A replica on several machines, seen as the one pod that tells most of its state.

So the same verdicts and the same rollout serve a Deployment and a LeaderWorkerSet.
"""

from collections import defaultdict
from collections.abc import Iterator

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.plan import pods
from modelrecipe.plan.observed import Observed, annotation, is_leaving, label, moment

_GROUP = "leaderworkerset.sigs.k8s.io/group-index"
_SIZE = "leaderworkerset.sigs.k8s.io/size"


def replicas(observed: Observed) -> Iterator[Json]:
    followers: dict[object, list[Json]] = defaultdict(list)
    for pod in observed.pods(names.FOLLOWER_POOL):
        if is_leaving(pod):
            yield pod  # it still holds GPUs
        else:
            followers[label(pod, _GROUP), label(pod, names.REVISION)].append(pod)
    for leader in observed.pods(names.WORKER_POOL):
        own = followers.get((label(leader, _GROUP), label(leader, names.REVISION)), [])
        is_alone = annotation(leader, _SIZE) is None
        yield leader if is_alone or is_leaving(leader) else _most_telling(leader, own)


def _most_telling(leader: Json, followers: list[Json]) -> Json:
    group = [leader, *followers]
    if unplaced := [pod for pod in group if not pods.is_placed(pod)]:
        return unplaced[0]
    if len(group) < int(annotation(leader, _SIZE) or 1) and not pods.trouble(leader, []):
        return leader | {"spec": {}, "status": {}}  # unplaced, while some pods are not even made
    if pods.is_ready(leader):
        return leader
    troubled = [pod for pod in group if pods.trouble(pod, [])]
    pending = (pod for pod in group if pod["status"].get("phase") == "Pending")
    return min(troubled, key=crashed_at, default=next(pending, leader))


def crashed_at(pod: Json) -> float:
    """One crash takes the other pods down, and the first names the cause."""
    ended = pods.last_exit(pods.main_container(pod))
    return moment(ended["finishedAt"]) if ended and ended.get("finishedAt") else float("inf")


def crashed_before_leaving(pod: Json) -> bool:
    """LeaderWorkerSet deletes a group as soon as one of its containers restarts."""
    metadata = pod["metadata"]
    told_to_go = moment(metadata["deletionTimestamp"]) - metadata["deletionGracePeriodSeconds"]
    found = pods.trouble(pod, [])
    return bool(label(pod, _GROUP) and found and found.is_crash and crashed_at(pod) <= told_to_go)


def lacks_pods(observed: Observed, workload: Json) -> bool:
    spec = workload["spec"]
    pools = (names.WORKER_POOL, names.FOLLOWER_POOL)
    made = sum(not is_leaving(pod) for pool in pools for pod in observed.pods(pool))
    return bool(made < spec["replicas"] * spec["leaderWorkerTemplate"]["size"])
