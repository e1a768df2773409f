"""Freezes settings into a revision with the worker's pod template."""

from collections.abc import Collection, Mapping
from functools import cache

from pydantic_core import to_json

from modelrecipe.api import names
from modelrecipe.api.base import GIB, Json, gibibytes, quantity, seconds
from modelrecipe.api.pod import Pod
from modelrecipe.api.recipe import ENGINE_PORT, LONGEST_STARTUP
from modelrecipe.api.worker import Cache
from modelrecipe.engines.base import DRAIN_SECONDS
from modelrecipe.hub import layout
from modelrecipe.hub.facts import Facts, Ref
from modelrecipe.render import launch, pods
from modelrecipe.render.revision import Known, Pool, Revision, pack, revision_key
from modelrecipe.resolve.candidates import merged
from modelrecipe.resolve.content import FILES_MOUNT
from modelrecipe.resolve.pod_policy import OWN_VOLUMES
from modelrecipe.resolve.settings import Settings, download_size
from modelrecipe.resolve.sources import VOLUMES_MOUNT

# Lets every proxy drop the pod before the engine stops taking requests.
PRE_STOP_SECONDS = 5
GRACE_SECONDS = PRE_STOP_SECONDS + DRAIN_SECONDS + 25
UNKNOWN_SIZE = 45 * GIB

_PROBE_SECONDS = 1
_PAUSE = {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}}
_PASSED_ON = (
    "imagePullSecrets",
    "nodeSelector",
    "priorityClassName",
    "resourceClaims",
    "runtimeClassName",
    "topologySpreadConstraints",
)


def freeze(
    settings: Settings,
    claim: str | None,
    single_node: Collection[str],
    known: Mapping[Ref, Facts],
) -> Revision:
    """`single_node` names the claims that only one node can mount at a time."""
    recipe, setup, sources = settings.recipe, settings.setup, settings.sources
    key = revision_key(recipe, settings.candidate, claim)
    parts = list(dict.fromkeys(source.part for source in sources if source.part))
    compiled = f"{names.slug(setup.gpu.name)}-{names.digest(settings.image)}"
    environment = _environment(settings)
    secrets = sorted(name for name, value in environment.items() if "secretKeyRef" in str(value))
    files = launch.instructions(settings, secrets)
    files |= {f"files/{name}": v for name, v in settings.files.items() if isinstance(v, str)}
    revision = names.digest(key, _launcher()[1], files, settings.command, settings.image)
    volumes = sorted({source.claim for source in sources if source.claim})
    storage = _storage(settings, claim, volumes, compiled, [*launch.source(), *files], revision)
    exclusive = [name for name in dict.fromkeys([claim, *volumes]) if name and name in single_node]
    secret, drafting = recipe.spec.api_key_secret, setup.drafting
    return Revision(
        id=revision,
        key=key,
        gpu=setup.gpu.name,
        model=sources.model.model,
        engine=str(setup.release),
        speculation=str(drafting) if drafting else None,
        served_names=settings.request_names,
        api_key=f"{secret.name}/{secret.key}" if secret else None,
        claim=claim,
        cache=settings.candidate.worker.cache or Cache(),
        volumes=volumes,
        parts=parts,
        size=download_size(sources),
        compiled=compiled,
        pools=_pools(settings, _template(settings, revision, environment, storage, exclusive)),
        launcher=_launcher()[0],
        files=_by_key(files),
        known=[Known(repo=r.repo, revision=r.revision, facts=known[r]) for r in sorted(known)],
    )


def _pools(settings: Settings, template: Json) -> dict[str, Pool]:
    nodes = settings.candidate.worker.nodes or 1
    if nodes == 1:
        return {names.WORKER_POOL: Pool(template=template)}
    engine, *sidecars = template["spec"]["containers"]

    def joined(is_leader: bool) -> Json:
        joining = settings.engine.group_arguments(nodes, is_leader)
        return {**engine, "args": [*engine["args"], *joining]}

    leader = merged(template, {"spec": {"containers": [joined(True), *sidecars]}})
    # A follower answers nothing. The leader's checks prove the whole group.
    mute = {
        key: value for key, value in joined(False).items() if not key.endswith(("Probe", "ports"))
    }
    labels = {names.POOL: names.FOLLOWER_POOL}
    follower = merged(template, {"metadata": {"labels": labels}, "spec": {"containers": [mute]}})
    return {
        names.WORKER_POOL: Pool(template=leader),
        names.FOLLOWER_POOL: Pool(template=follower, size=nodes - 1),
    }


@cache
def _launcher() -> tuple[str, str]:
    """Its source, packed, and a digest that no version of zlib changes."""
    return pack(to_json(_by_key(launch.source()))), names.digest(launch.source())


def _by_key(files: dict[str, str]) -> dict[str, str]:
    return {_file_key(path): text for path, text in files.items()}


def _file_key(path: str) -> str:
    """A ConfigMap's keys hold no slash."""
    return path.replace("/", ".")


def _environment(settings: Settings) -> Json:
    variables: Json = {
        "HF_HUB_OFFLINE": "1",
        # PyTorch looks the user's name up, and the compilers write below HOME.
        "HOME": pods.HOME,
        "USER": "modelrecipe",
        **settings.engine.environment(settings.setup),
        **(settings.candidate.worker.env or {}),
    }
    if secret := settings.recipe.spec.api_key_secret:
        variables[launch.API_KEY_VARIABLE] = pods.from_secret(secret.name, secret.key)
    return variables


def _shared_memory(settings: Settings) -> str:
    pod = settings.candidate.worker.pod or Pod()
    return str(pod.shm_size or f"{8 * max(1, settings.gpu_count)}Gi")


def _resources(settings: Settings, pod: Pod) -> Json:
    gpu, count = settings.setup.gpu, settings.gpu_count
    weights = download_size(settings.sources) or UNKNOWN_SIZE
    # The limit leaves room for the weights in the page cache, which loading depends on.
    request = 8 * GIB * count or weights + 4 * GIB
    limit = weights + 16 * GIB * max(1, count) + int(quantity(_shared_memory(settings)))
    if gpu.unified_memory and gpu.memory_mib:
        limit = gpu.memory_mib * 2**20
        request = int(limit * min(settings.memory_fraction, 0.85))
    requests: Json = {"cpu": 2 * count or 1, "memory": gibibytes(request)}
    limits: Json = {"memory": gibibytes(max(limit, request))}
    if gpu.resource and not pod.resource_claims:
        requests[gpu.resource] = limits[gpu.resource] = count
    claims = [{"name": claim.get("name")} for claim in pod.resource_claims or ()]
    amounts = pods.resources({"requests": requests, "limits": limits}, pod.resources)
    return amounts | pods.present({"claims": claims})


def _storage(
    settings: Settings,
    claim: str | None,
    claims: list[str],
    compiled: str,
    files: Collection[str],
    revision: str,
) -> tuple[list[Json], list[Json]]:
    volumes: dict[str, Json] = {}
    mounts: list[Json] = []

    def mount(name: str, source: Json, path: str, **options: object) -> None:
        volumes.setdefault(OWN_VOLUMES + name, source)
        mounts.append({"name": OWN_VOLUMES + name, "mountPath": path, **options})

    def frozen(paths: dict[str, str]) -> Json:
        items = [{"key": _file_key(path), "path": shown} for path, shown in sorted(paths.items())]
        return {"configMap": {"name": names.child(settings.recipe.name, revision), "items": items}}

    if claim:
        weights = {"persistentVolumeClaim": {"claimName": claim}}
        mount("cache", weights, layout.MOUNT, readOnly=True)
        mount("cache", weights, launch.COMPILED_MOUNT, subPath=f"{layout.COMPILED}/{compiled}")
    else:
        mount("compiled", {"emptyDir": {}}, launch.COMPILED_MOUNT)
    for index, name in enumerate(claims):
        source = {"persistentVolumeClaim": {"claimName": name, "readOnly": True}}
        volume = "cache" if name == claim else f"model-{index}"
        mount(volume, source, f"{VOLUMES_MOUNT}/{name}", readOnly=True)
    own = {path: path for path in files if not path.startswith("files/")}
    mount("launcher", frozen(own), launch.LAUNCHER_MOUNT, readOnly=True)
    if settings.files:
        inline = {path: path.removeprefix("files/") for path in files if path not in own}
        sources = [frozen(inline)] if inline else []
        sources += [
            {
                "configMap": {
                    "name": file["configMap"],
                    "items": [{"key": file["key"], "path": name}],
                }
            }
            for name, file in sorted(settings.files.items())
            if isinstance(file, dict)
        ]
        mount("files", {"projected": {"sources": sources}}, FILES_MOUNT, readOnly=True)
    mount("home", {"emptyDir": {}}, pods.HOME)
    shared = {"medium": "Memory", "sizeLimit": _shared_memory(settings)}
    mount("shm", {"emptyDir": shared}, "/dev/shm")
    return [{"name": name, **source} for name, source in volumes.items()], mounts


def _engine(settings: Settings, pod: Pod, environment: Json, mounts: list[Json]) -> Json:
    # The Service targets `http` by name, so old and new pods may differ during an update.
    port = settings.recipe.spec.frontend.port
    ports = [{"name": "http", "containerPort": port}]
    if port != ENGINE_PORT:
        ports.append({"name": "engine", "containerPort": ENGINE_PORT})
    # SGLang's /health generates a token, and may take 20 s.
    health = {"httpGet": {"path": "/health", "port": ENGINE_PORT}, "timeoutSeconds": 25}
    return {
        "name": names.ENGINE_CONTAINER,
        "image": settings.image,
        "imagePullPolicy": pod.image_pull_policy or "IfNotPresent",
        "command": ["python3", launch.LAUNCHER_MOUNT],
        "args": [pods.literal(word) for word in settings.command],
        "env": pods.variables(environment),
        "ports": ports,
        "resources": _resources(settings, pod),
        "volumeMounts": [*mounts, *(pod.volume_mounts or ())],
        # The operator holds pods to rollout.startupTimeout, which can change without a restart.
        "startupProbe": {
            "tcpSocket": {"port": launch.PROOF_PORT},
            "periodSeconds": _PROBE_SECONDS,
            "failureThreshold": seconds(LONGEST_STARTUP) // _PROBE_SECONDS,
        },
        "readinessProbe": health | {"periodSeconds": 5, "failureThreshold": 3},
        "livenessProbe": health | {"periodSeconds": 30, "failureThreshold": 10},
        "lifecycle": _PAUSE,
        "securityContext": pods.CONFINED,
    }


def _sidecars(pod: Pod, port: int) -> list[Json]:
    small = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "2Gi"}}
    sidecars = [
        {"resources": small, "lifecycle": _PAUSE}
        | merged({"securityContext": pods.CONFINED}, given)
        for given in pod.containers or ()
    ]
    if port != ENGINE_PORT and sidecars and not any("readinessProbe" in c for c in sidecars):
        sidecars[0]["readinessProbe"] = {"tcpSocket": {"port": port}, "periodSeconds": 2}
    return sidecars


def _template(
    settings: Settings,
    revision: str,
    environment: Json,
    storage: tuple[list[Json], list[Json]],
    exclusive: list[str],
) -> Json:
    recipe, gpu = settings.recipe, settings.setup.gpu
    pod = settings.candidate.worker.pod or Pod()
    volumes, mounts = storage
    labels = {
        **(pod.labels or {}),
        **names.labels(recipe.name, names.WORKER_POOL),
        names.REVISION: revision,
        **pods.claim_labels(exclusive),
    }
    spec = {
        "containers": [
            _engine(settings, pod, environment, mounts),
            *_sidecars(pod, recipe.spec.frontend.port),
        ],
        "volumes": [*volumes, *(pod.volumes or ())],
        "affinity": pods.beside_claims(pods.on_gpu(pod.affinity or {}, gpu), exclusive),
        "tolerations": [*pods.tolerations(gpu), *(pod.tolerations or ())],
        "securityContext": pods.pod_security(pod.security_context),
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        **{key: value for key, value in pod.data().items() if key in _PASSED_ON},
        **pods.ISOLATED,
    }
    metadata = {"labels": labels, "annotations": pod.annotations}
    return {"metadata": pods.present(metadata), "spec": pods.present(spec)}
