"""A pod that runs an engine, as a Launch."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from modelrecipe.api.base import Json
from modelrecipe.hardware.table import PRODUCT_LABEL, GpuTable, has_gpu
from modelrecipe.importers import command
from modelrecipe.importers.launch import UNSET, Launch
from modelrecipe.render import pods
from modelrecipe.render.launch import API_KEY_VARIABLE, LAUNCHER_MOUNT
from modelrecipe.resolve.content import SECRET_VARIABLES

_CARRIED = ("imagePullSecrets", "priorityClassName", "runtimeClassName")
_READ = ("affinity", "containers", "nodeSelector", "tolerations", "volumes")
# The operator sets its own of these, and the author's say nothing about the model.
_OURS = ("terminationGracePeriodSeconds", "restartPolicy", *pods.ISOLATED)
_SECRETS = SECRET_VARIABLES | {API_KEY_VARIABLE: "apiKeySecret"}


def _words(container: Json) -> list[str]:
    start = container.get("command") or command.entrypoint(container.get("image", ""))
    start = [] if start == ["python3", LAUNCHER_MOUNT] else start
    return [str(word) for word in (*start, *(container.get("args") or ()))]


def runs_an_engine(container: Json) -> bool:
    return (
        re.search(r"vllm serve|sglang serve|-m (sglang|vllm)\.", " ".join(_words(container)))
        is not None
    )


def _kubelet(text: str, variables: dict[str, str]) -> str:
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


@dataclass(frozen=True)
class Pod:
    spec: Json
    main: Json
    maps: dict[str, Json]
    """The ConfigMaps in the same file."""
    line: int
    given: dict[str, str] = field(default_factory=dict)
    """The variables that the pod's controller adds."""

    def launch(self) -> Launch:
        texts, references = self._variables()
        written = _words(self.main)
        known = self.given | texts | {name: f"{UNSET}{name}{UNSET}" for name in references}
        words = [_kubelet(word, known) for word in written]
        if len(words) > 2 and posixpath.basename(words[0]) in ("sh", "bash"):
            launch = command.find(words[-1], self.line, "hooks", known)
        else:
            launch = command.program(words, self.line)
        # A variable that only fed the command has done its job.
        used = set(re.findall(r"\$[({]?(\w+)", " ".join(written)))
        launch.env = {k: v for k, v in texts.items() if k not in used} | launch.env
        for name, source in references.items():
            secret = source.get("secretKeyRef")
            is_the_key = re.search(rf"--api.key[= ]\W*{name}\b", " ".join(written))
            if secret and (key := "apiKeySecret" if is_the_key else _SECRETS.get(name)):
                launch.recipe[key] = {"name": secret["name"], "key": secret["key"]}
            elif name != "POD_UID" or not launch.is_dynamo:
                launch.env[name] = {"valueFrom": source}
        launch.image, launch.on_volume, launch.file_at = (
            self.main["image"],
            self._on_volume,
            self._file_at,
        )
        launch.worker["pod"] = pods.present(self._pod(launch))
        self._report(launch)
        return launch

    def _variables(self) -> tuple[dict[str, str], Json]:
        texts: dict[str, str] = {}
        references = {}
        for entry in self.main.get("env") or ():
            source = entry.get("valueFrom") or {}
            wanted = source.get("configMapKeyRef") or {}
            if wanted.get("key") in self.maps.get(wanted.get("name", ""), ()):
                texts[entry["name"]] = str(self.maps[wanted["name"]][wanted["key"]])
            elif source:
                references[entry["name"]] = source
            else:
                texts[entry["name"]] = _kubelet(str(entry.get("value", "")), self.given | texts)
        return texts, references

    def _mounts(self, path: str) -> Iterator[tuple[Json, str]]:
        """Each volume that holds the path, innermost first, with the path inside it."""
        volumes = {volume["name"]: volume for volume in self.spec.get("volumes") or ()}
        for mount in sorted(
            self.main.get("volumeMounts") or (), key=lambda m: -len(m["mountPath"])
        ):
            root = mount["mountPath"].rstrip("/")
            if root and f"{path}/".startswith(f"{root}/"):
                inside = posixpath.join(mount.get("subPath", ""), path[len(root) + 1 :])
                yield volumes.get(mount["name"], {}), inside.rstrip("/")

    def _on_volume(self, path: str) -> str | None:
        volume, inside = next(self._mounts(path), ({}, ""))
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        return f"pvc://{claim}/{inside}".rstrip("/") if claim else None

    def _file_at(self, path: str) -> str | Json | None:
        volume, inside = next(self._mounts(path), ({}, ""))
        for source in volume.get("projected", {}).get("sources", [volume]):
            if held := source.get("configMap"):
                keys = {item["path"]: item["key"] for item in held.get("items") or ()} or {
                    inside: inside
                }
                if key := keys.get(inside):
                    text = self.maps.get(held["name"], {}).get(key)
                    return {"configMap": held["name"], "key": key} if text is None else str(text)
        return None

    def _node_labels(self) -> list[tuple[str, str]]:
        required = ((self.spec.get("affinity") or {}).get("nodeAffinity") or {}).get(
            pods.REQUIRED
        ) or {}
        expressions = (
            e for t in required.get("nodeSelectorTerms", ()) for e in t.get("matchExpressions", ())
        )
        allowed = [
            (e["key"], value) for e in expressions if e["operator"] == "In" for value in e["values"]
        ]
        return [*(self.spec.get("nodeSelector") or {}).items(), *allowed]

    def _pod(self, launch: Launch) -> Json:
        table, labels = GpuTable(), self._node_labels()
        exact = [value for key, value in labels if key == PRODUCT_LABEL]
        found = [row.name if (row := table.find(value)) else value for value in exact]
        found = found or [
            gpu.name for key, value in labels for gpu in table if has_gpu({key: value}, gpu)
        ]
        launch.gpus = list(dict.fromkeys(found))
        gpu_labels = {key for gpu in table for key in gpu.labels}
        gpu_resources = {gpu.resource for gpu in table}
        resources = {}
        for side in ("requests", "limits"):
            amounts = (self.main.get("resources") or {}).get(side) or {}
            resources[side] = {name: v for name, v in amounts.items() if name not in gpu_resources}
            counts = (int(v) for name, v in amounts.items() if name in gpu_resources)
            launch.gpu_count = next(counts, launch.gpu_count)
        usual = {taint["key"] for gpu in table for taint in pods.tolerations(gpu)}
        shared, _ = next(self._mounts("/dev/shm"), ({}, ""))
        return {
            "resources": pods.present(resources),
            "shmSize": (shared.get("emptyDir") or {}).get("sizeLimit"),
            "nodeSelector": {
                k: v
                for k, v in (self.spec.get("nodeSelector") or {}).items()
                if k not in gpu_labels
            },
            "tolerations": [
                t for t in self.spec.get("tolerations") or () if t.get("key") not in usual
            ],
            **{key: self.spec.get(key) for key in _CARRIED},
        }

    def _report(self, launch: Launch) -> None:
        for source in self.main.get("envFrom") or ():
            name = (source.get("secretRef") or source.get("configMapRef") or {}).get("name", "")
            if "secretRef" in source and re.search("hf|hugging|token", name):
                launch.recipe.setdefault("tokenSecret", {"name": name})
                launch.notes.append(
                    f"Took the Secret {name} as tokenSecret; a public model needs none."
                )
            else:
                launch.notes.append(
                    f"Left out envFrom {name}; list the variables that you need in env."
                )
        left = [key for key in self.spec if key not in (*_CARRIED, *_READ, *_OURS)]
        left += ["the container's securityContext"] if self.main.get("securityContext") else []
        left += ["other containers"] if len(self.spec.get("containers") or ()) > 1 else []
        left += ["affinity beyond the GPU type"] if self.spec.get("affinity") else []
        left += [f"the volume {volume['name']}" for volume in self.spec.get("volumes") or ()]
        if left:
            launch.notes.append(
                f"Left out of the pod: {', '.join(left)}. The operator brings its own probes,"
                " cache and shared memory; `pod` and `cache.claimName` hold the rest."
            )
