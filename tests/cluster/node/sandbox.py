"""A container's volumes, variables and bubblewrap command."""

import base64
import re
import sys
from pathlib import Path

from cluster.node.network import API_ADDRESS

_SYSTEM = ("/usr", "/etc", "/sys", "/bin", "/sbin", "/lib", "/lib64")


class NotReady(Exception):
    """What the pod needs is missing. The node tries again."""

    def __init__(self, reason, message):
        super().__init__(message)
        self.reason = reason


def expand(text, variables):
    """As the kubelet does."""
    return re.sub(
        r"\$\$|\$\((.*?)\)", lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text
    )


class Sandbox:
    def __init__(self, node, pod, folder: Path):
        self._node, self._pod, self.folder = node, pod, folder
        self._namespace = pod["metadata"]["namespace"]
        self._volumes = {}
        folder.mkdir(parents=True)
        (folder / "passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (folder / "nsswitch.conf").write_text("hosts: files\npasswd: files\n")

    async def _data(self, kind, name, reason):
        found = await self._node.kube.find(kind, self._namespace, name)
        if found is None:
            raise NotReady(reason, f'{kind.lower()} "{name}" not found')
        decode = base64.b64decode if kind == "Secret" else str.encode
        return {key: decode(value) for key, value in found.get("data", {}).items()}

    async def mount_volumes(self):
        for volume in self._pod["spec"].get("volumes", ()):
            if claim := volume.get("persistentVolumeClaim"):
                path = self._node.attach(self._pod, claim["claimName"])
                self._volumes[volume["name"]] = path, claim.get("readOnly")
                continue
            if host := volume.get("hostPath"):
                self._volumes[volume["name"]] = Path(host["path"]), True
                continue
            path = self.folder / "volumes" / volume["name"]
            path.mkdir(parents=True, exist_ok=True)
            for source in volume.get("projected", {}).get("sources", [volume]):
                for name, content in (await self._files(source)).items():
                    (path / name).parent.mkdir(parents=True, exist_ok=True)
                    (path / name).write_bytes(content)
            self._volumes[volume["name"]] = path, "emptyDir" not in volume

    async def _files(self, source):
        if token := source.get("serviceAccountToken"):
            account = f"{self._namespace}/serviceaccounts/{self._pod['spec']['serviceAccountName']}"
            issued = await self._node.kube.call("POST", f"/api/v1/namespaces/{account}/token", {})
            return {token["path"]: issued["status"]["token"].encode()}
        if items := source.get("downwardAPI", {}).get("items"):
            return {item["path"]: self._field(item["fieldRef"]).encode() for item in items}
        for key, kind in (("configMap", "ConfigMap"), ("secret", "Secret")):
            if wanted := source.get(key):
                data = await self._data(
                    kind, wanted.get("name") or wanted["secretName"], "FailedMount"
                )
                paths = {i["key"]: i["path"] for i in wanted.get("items", ())} or {
                    k: k for k in data
                }
                if absent := paths.keys() - data.keys():
                    raise NotReady("FailedMount", f"references non-existent config key: {absent}")
                return {path: data[key] for key, path in paths.items()}
        return {}

    def _field(self, reference):
        part, name = reference["fieldPath"].split(".")
        return self._pod[part][name]

    async def variables(self, container, image):
        values, reason = {}, "CreateContainerConfigError"
        for entry in container.get("env", ()):
            source = entry.get("valueFrom", {})
            if reference := source.get("secretKeyRef") or source.get("configMapKeyRef"):
                kind = "Secret" if "secretKeyRef" in source else "ConfigMap"
                data = await self._data(kind, reference["name"], reason)
                if reference["key"] not in data:
                    place = f"{kind} {self._namespace}/{reference['name']}"
                    raise NotReady(reason, f"couldn't find key {reference['key']} in {place}")
                values[entry["name"]] = data[reference["key"]].decode()
            elif "fieldRef" in source:
                values[entry["name"]] = self._field(source["fieldRef"])
            else:
                values[entry["name"]] = expand(entry.get("value", ""), values)
        links = {"KUBERNETES_SERVICE_HOST": API_ADDRESS, "KUBERNETES_SERVICE_PORT": "443"}
        for service in (
            self._node.stores["Service"].all() if self._pod["spec"]["enableServiceLinks"] else ()
        ):
            if service["metadata"]["namespace"] == self._namespace:
                name = service["metadata"]["name"].upper().replace("-", "_")
                links[f"{name}_PORT"] = f"tcp://{service['spec']['clusterIP']}"
        return image.defaults() | links | values

    def command(self, container, image, variables, termination_log):
        security = self._pod["spec"].get("securityContext", {}) | container.get(
            "securityContext", {}
        )
        words = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"]
        words += ["--uid", security.get("runAsUser", 0), "--gid", security.get("runAsGroup", 0)]
        words += ["--cap-drop", "ALL", "--hostname", self._pod["metadata"]["name"], "--chdir", "/"]
        words += ["--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        programs = (*_SYSTEM, sys.base_prefix, image.environment, *image.folders)
        mounts = [("--ro-bind-try", path, path) for path in programs]
        for name in ("hosts", "passwd", "nsswitch.conf"):
            mounts.append(("--ro-bind", self.folder / name, f"/etc/{name}"))
        mounts.append(("--bind", termination_log, "/dev/termination-log"))
        for mount in container.get("volumeMounts", ()):
            path, read_only = self._volumes[mount["name"]]
            path /= mount.get("subPath", "")
            if not path.exists():
                path.mkdir(parents=True)
            read_only = read_only or mount.get("readOnly")
            mounts.append(("--ro-bind" if read_only else "--bind", path, mount["mountPath"]))
        # Parents first, or a volume at /tmp would hide programs that are installed under /tmp.
        for mount in sorted(mounts, key=lambda mount: len(Path(mount[2]).parts)):
            words += mount
        words += ["--remount-ro", "/", "--clearenv"]
        for name, value in variables.items():
            words += ["--setenv", name, value]
        program = [*container["command"], *container.get("args", ())]
        return [*map(str, words), "--", *(expand(word, variables) for word in program)]
