"""The Job of one run: AIPerf, beside the tokenizer, the trace and the folder of results."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from importlib.resources import files

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.benchmark import Workload
from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.api.worker import VOLUME_SCHEME
from modelrecipe.bench.loads import Load
from modelrecipe.bench.readings import COUNTERS
from modelrecipe.hub import layout
from modelrecipe.plan.observed import name, uid
from modelrecipe.pods.measure import ORDER_VARIABLE, Order
from modelrecipe.render import jobs, objects, pods
from modelrecipe.render.launch import API_KEY_VARIABLE
from modelrecipe.render.revision import Revision
from modelrecipe.resolve.settings import Settings
from modelrecipe.resolve.sources import VOLUMES_MOUNT

AIPERF_IMAGE = "nvcr.io/nvidia/ai-dynamo/aiperf:0.12.0"
REQUEST_SECONDS = 1200
LONGEST_RUN_SECONDS = 12 * 3600
_RESOURCES = {"requests": {"cpu": "2", "memory": "2Gi"}, "limits": {"memory": "16Gi"}}
_PROGRAM, _RESULTS, _TRACES = "/modelrecipe", "/results", "/traces"


@dataclass(frozen=True)
class Service:
    """What a run sends its requests to."""

    recipe: str
    revision: Revision
    settings: Settings
    pods: list[Json]
    has_chat: bool
    is_all_tainted: bool


@dataclass(frozen=True)
class Step:
    variant: str
    load: Load
    repeat: int
    requests: int | None
    retry: str

    @property
    def label(self) -> str:
        return names.digest(self.variant, self.load.id, self.repeat, self.retry)

    @property
    def folder(self) -> str:
        load = self.load
        point = f"{load.input_tokens or 'trace'}x{load.concurrency}"
        return f"{self.variant}/{point}-{self.repeat + 1}-{self.label}"


def child(api_version: str, kind: str, benchmark: Json, *suffixes: str) -> Json:
    # The operator watches only objects with a recipe label, and these are of no recipe.
    labels = {names.RECIPE: "", names.BENCHMARK: name(benchmark)}
    metadata = {"name": names.child(name(benchmark), *suffixes), "labels": labels}
    metadata["namespace"] = benchmark["metadata"]["namespace"]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


@cache
def _source() -> str:
    return files("modelrecipe.pods").joinpath("measure.py").read_text("utf-8")


def program(benchmark: Json) -> Json:
    head = child("v1", "ConfigMap", benchmark, names.LOAD_POOL, names.digest(_source()))
    return head | {"immutable": True, "data": {"measure.py": _source()}}


def results_claim(benchmark: Json, class_name: str | None) -> Json:
    """For a recipe that has no cache volume."""
    spec = {"accessModes": [objects.ONCE], "resources": {"requests": {"storage": "10Gi"}}}
    head = child("v1", "PersistentVolumeClaim", benchmark, "results")
    return head | {"spec": pods.present(spec | {"storageClassName": class_name})}


def results_folder(benchmark: Json) -> str:
    return f"{layout.BENCHMARKS}/{name(benchmark)}-{uid(benchmark)[:8]}"


def arguments(service: Service, workload: Workload, load: Load) -> list[str]:
    settings = service.settings
    words = [
        f"--model={service.revision.served_names[0]}",
        f"--tokenizer={settings.setup.folder}",
        f"--endpoint-type={'chat' if service.has_chat else 'completions'}",
        f"--concurrency={load.concurrency}",
        f"--request-timeout-seconds={REQUEST_SECONDS}",
        "--extra-inputs=ignore_eos:true",
        "--dataset-sampling-strategy=sequential",
        "--streaming",
        "--use-server-token-count",
        "--no-gpu-telemetry",
        "--no-server-metrics",
        "--ui=none",
    ]
    if settings.setup.serving.trust_remote_code:
        words.append("--tokenizer-trust-remote-code")
    if load.input_tokens is None:
        return [*words, "--custom-dataset-type=mooncake_trace", "--no-fixed-schedule"]
    prefix = workload.shared_prefix
    shared = load.input_tokens * prefix.percent // 100 if prefix else 0
    if prefix and shared:  # AIPerf adds the prefix to the length that it is given
        words += [f"--prompt-prefix-length={shared}", f"--num-prefix-prompts={prefix.count}"]
    return [*words, f"--isl={load.input_tokens - shared}", f"--osl={load.output_tokens}"]


def _order(benchmark: Json, service: Service, workload: Workload, step: Step) -> Order:
    addresses = (pod["status"]["podIP"] for pod in service.pods)
    hosts = (f"[{address}]" if ":" in address else address for address in addresses)
    ports = service.revision.worker["spec"]["containers"][0]["ports"]
    port = objects.ENGINE_SERVICE_PORT if ports[1:] else objects.SERVICE_PORT
    trace = workload.trace and workload.trace.file.removeprefix(VOLUME_SCHEME).partition("/")[2]
    # Variants get the same prompts, and no engine sees a prompt twice.
    seed = names.digest(uid(benchmark), step.load.id, step.repeat, step.retry)
    return Order(
        url=f"http://{objects.service_name(service.recipe)}:{port}",
        arguments=arguments(service, workload, step.load),
        seed=int(seed, 16) // 2,
        concurrency=step.load.concurrency,
        seconds=workload.seconds,
        requests=workload.requests or step.requests,
        warms_up=step.repeat == 0,
        trace=f"{_TRACES}/{trace}" if trace else None,
        engines=[f"http://{host}:{ENGINE_PORT}/metrics" for host in hosts],
        series=[getattr(service.settings.engine.metrics, counter) or "" for counter in COUNTERS],
        results=f"{_RESULTS}/{step.folder}",
        key_variable=API_KEY_VARIABLE,
    )


def trace_claim(workload: Workload) -> str | None:
    trace = workload.trace
    return trace.file.removeprefix(VOLUME_SCHEME).partition("/")[0] if trace else None


def _storage(
    benchmark: Json, service: Service, workload: Workload, results: str
) -> tuple[list[Json], list[Json]]:
    model = service.settings.sources.model.claim
    tokenizer = (model, f"{VOLUMES_MOUNT}/{model}") if model else (results, layout.MOUNT)
    readable = [pair for pair in (tokenizer, (trace_claim(workload), _TRACES)) if pair[0]]
    # A claim that stands twice among a pod's volumes never mounts.
    claims = list(dict.fromkeys([results, *(claim for claim, _ in readable)]))
    volumes: list[Json] = [
        {"name": f"claim-{at}", "persistentVolumeClaim": {"claimName": claim, "readOnly": at > 0}}
        for at, claim in enumerate(claims)
    ]
    volumes += [{"name": "program", "configMap": {"name": name(program(benchmark))}}]
    volumes += [{"name": "scratch", "emptyDir": {}}]
    mounts: list[Json] = [
        {"name": f"claim-{claims.index(claim)}", "mountPath": path, "readOnly": True}
        for claim, path in readable
    ]
    mounts += [
        {"name": "claim-0", "mountPath": _RESULTS, "subPath": results_folder(benchmark)},
        {"name": "program", "mountPath": _PROGRAM, "readOnly": True},
        {"name": "scratch", "mountPath": "/tmp"},
    ]
    return volumes, mounts


def run_job(
    benchmark: Json, service: Service, workload: Workload, step: Step, results: str, image: str
) -> Json:
    revision, (volumes, mounts) = service.revision, _storage(benchmark, service, workload, results)
    # Not HF_HUB_OFFLINE: with it, AIPerf takes a tokenizer's folder for a repository's name.
    order = json.dumps(asdict(_order(benchmark, service, workload, step)))
    environment: Json = {"HOME": "/tmp", "USER": "modelrecipe", ORDER_VARIABLE: order}
    if revision.api_key:
        environment[API_KEY_VARIABLE] = pods.from_secret(*revision.api_key.split("/"))
    container = {
        "name": names.LOAD_POOL,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python3", f"{_PROGRAM}/measure.py"],
        "env": pods.variables(environment),
        "resources": _RESOURCES,
        "volumeMounts": mounts,
        "securityContext": pods.CONFINED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    claim_labels, placement = jobs.beside_workers(
        revision, bool(jobs.claim_labels(revision)), service.is_all_tainted
    )
    spec: Json = {"containers": [container], "volumes": volumes, "restartPolicy": "Never"}
    spec |= {**placement, **pods.ISOLATED, "terminationGracePeriodSeconds": 1}
    # Other pods make another run, since the counters are read from these.
    suffix = names.digest(step.label, sorted(map(uid, service.pods)))
    head = child("batch/v1", "Job", benchmark, names.LOAD_POOL, suffix)
    head["metadata"]["labels"] |= {names.POOL: names.LOAD_POOL, names.STEP: step.label}
    template = {
        "metadata": {"labels": head["metadata"]["labels"] | claim_labels},
        "spec": pods.present(spec),
    }
    limits = {"backoffLimit": 2, "activeDeadlineSeconds": LONGEST_RUN_SECONDS}
    return head | {"spec": limits | {"template": template}}
