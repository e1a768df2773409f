"""Kubernetes manifests: a plain workload, a LeaderWorkerSet, or a DynamoGraphDeployment."""

from typing import Any

from modelrecipe.api.base import GROUP_KIND, Json
from modelrecipe.api.yaml_reader import Document
from modelrecipe.importers.launch import UNSET, Launch, Refusal
from modelrecipe.importers.pod import Pod, runs_an_engine

GRAPH = "DynamoGraphDeployment"
_WORKLOADS = ("Deployment", "StatefulSet", GROUP_KIND)
_HELPERS = ("frontend", "planner", "epp")


def matches(data: Any) -> bool:
    return isinstance(data, dict) and {"apiVersion", "kind"} <= data.keys()


def read(documents: list[Document]) -> list[Launch]:
    objects = [document for document in documents if matches(document.data)]
    maps = {
        d.data["metadata"]["name"]: d.data.get("data") or {}
        for d in objects
        if d.data["kind"] == "ConfigMap"
    }
    launches, skipped = [], set()
    for document in objects:
        obj, line = document.data, document.line(("spec",))
        if obj["kind"] == GRAPH:
            launches.append(_graph(document, maps))
        elif obj["kind"] in _WORKLOADS and (launch := _workload(obj["spec"], maps, line)):
            launch.name = obj["metadata"]["name"].removesuffix("-worker")
            launches.append(_scaled(launch, obj["spec"]))
        elif obj["kind"] != "ConfigMap":
            skipped.add(str(obj["kind"]))
    if not launches:
        raise Refusal("runtime", 1, "no workload here runs vLLM or SGLang")
    if skipped:
        launches[0].notes.append(f"Left out the other objects: {', '.join(sorted(skipped))}.")
    return launches


def _workload(spec: Json, maps: dict[str, Json], line: int) -> Launch | None:
    group = spec.get("leaderWorkerTemplate") or {}
    template = group.get("leaderTemplate") or group.get("workerTemplate") or spec["template"]
    main = next(filter(runs_an_engine, template["spec"]["containers"]), None)
    if main is None:
        return None
    if not group:
        return Pod(template["spec"], main, maps, line).launch()
    size = int(group.get("size", 1))
    given = {name: f"{UNSET}{name}{UNSET}" for name in ("LWS_WORKER_INDEX", "LWS_LEADER_ADDRESS")}
    launch = Pod(template["spec"], main, maps, line, given | {"LWS_GROUP_SIZE": str(size)}).launch()
    launch.nodes = size
    if "leaderTemplate" in group:
        launch.notes.append("Left out workerTemplate: every machine gets the leader's settings.")
    return launch


def _scaled(launch: Launch, owner: Json) -> Launch:
    launch.recipe |= (
        {"replicas": owner["replicas"]} if owner.get("replicas") not in (None, 1) else {}
    )
    return launch


def _graph(document: Document, maps: dict[str, Json]) -> Launch:
    spec = document.data["spec"]
    if spec.get("backendFramework") not in (None, "vllm", "sglang"):
        message = f"{spec['backendFramework']} is neither vLLM nor SGLang"
        raise Refusal("runtime", document.line(("spec", "backendFramework")), message)
    key = "components" if "components" in spec else "services"
    parts = dict(enumerate(spec[key])) if key == "components" else spec[key]
    workers = [
        (document.line(("spec", key, at)), part)
        for at, part in parts.items()
        if (part.get("type") or part.get("componentType")) not in _HELPERS
    ]
    if not workers:
        raise Refusal("runtime", document.line(("spec", key)), "the graph has no worker")
    line, worker = workers[-1]
    if len(workers) > 1 or "prefill" in (worker.get("type"), worker.get("subComponentType")):
        message = "the graph splits the work among several workers, and a recipe has one kind"
        raise Refusal("disaggregated", line, message)
    pod, main = _beta(spec, worker) if key == "components" else _alpha(spec, worker)
    launch = Pod(pod, main, maps, line).launch()
    launch.nodes = (worker.get("multinode") or {}).get("nodeCount")
    shared = worker.get("sharedMemorySize") or (worker.get("sharedMemory") or {}).get("size")
    if shared and shared != "0":
        launch.worker.setdefault("pod", {})["shmSize"] = shared
    launch.notes.append("Left out Dynamo's frontend: clients reach the engine's own server.")
    return _scaled(launch, worker)


def _beta(spec: Json, worker: Json) -> tuple[Json, Json]:
    pod = worker["podTemplate"]["spec"]
    main = next((c for c in pod["containers"] if c.get("name") == "main"), pod["containers"][0])
    return pod, main | {"env": [*(spec.get("env") or ()), *(main.get("env") or ())]}


def _alpha(spec: Json, worker: Json) -> tuple[Json, Json]:
    """In the form of the later version."""
    pod = dict(worker["extraPodSpec"])
    main = pod.pop("mainContainer")
    claims = worker.get("volumeMounts") or ()
    mounts = [{"name": claim["name"], "mountPath": claim.get("mountPoint", "")} for claim in claims]
    volumes = [
        {"name": c["name"], "persistentVolumeClaim": {"claimName": c["name"]}} for c in claims
    ]
    resources = {}
    for side, amounts in (worker.get("resources") or {}).items():
        plain = {
            "nvidia.com/gpu" if k == "gpu" else k: v for k, v in amounts.items() if k != "custom"
        }
        resources[side] = plain | (amounts.get("custom") or {})
    secret = worker.get("envFromSecret")
    main = main | {
        "env": [*(spec.get("envs") or ()), *(worker.get("envs") or ()), *(main.get("env") or ())],
        "envFrom": [
            *(main.get("envFrom") or ()),
            *([{"secretRef": {"name": secret}}] if secret else []),
        ],
        "volumeMounts": [*mounts, *(main.get("volumeMounts") or ())],
        "resources": resources or main.get("resources"),
    }
    return pod | {"volumes": [*volumes, *(pod.get("volumes") or ())]}, main
