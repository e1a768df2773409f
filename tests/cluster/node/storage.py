"""Provisions a folder for each claim, whatever its class's provisioner."""

import asyncio
import shutil
import subprocess
from contextlib import suppress

from modelrecipe.control.kube import KINDS, MERGE_PATCH, ApiError, ConnectionFailure

_VOLUMES = "/api/v1/persistentvolumes"


class Provisioner:
    def __init__(self, kube, stores, folder):
        self._kube, self._stores, self._folder = kube, stores, folder
        self._made = {}

    async def run(self, changed):
        while await changed.wait():
            changed.clear()
            claims = self._stores["PersistentVolumeClaim"].all()
            for claim in claims:
                try:
                    await (
                        self._grow(claim) if claim["spec"].get("volumeName") else self._make(claim)
                    )
                except (ApiError, *ConnectionFailure):
                    asyncio.get_running_loop().call_later(1, changed.set)
            for uid in self._made.keys() - {claim["metadata"]["uid"] for claim in claims}:
                path = self._made.pop(uid)
                subprocess.run(["umount", path], capture_output=True)
                shutil.rmtree(path, ignore_errors=True)
                with suppress(ApiError, *ConnectionFailure):
                    await self._kube.call("DELETE", f"{_VOLUMES}/{path.name}")
            await asyncio.sleep(0.05)

    async def _make(self, claim):
        metadata, spec = claim["metadata"], claim["spec"]
        chosen = self._stores["StorageClass"].get((None, spec.get("storageClassName")))
        node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
        if metadata["uid"] in self._made or not chosen:
            return
        if chosen["volumeBindingMode"] == "WaitForFirstConsumer" and not node:
            return
        path = self._folder / f"pvc-{metadata['uid']}"
        path.mkdir(parents=True, exist_ok=True)
        if options := chosen.get("mountOptions"):  # a real size or mode, such as size=1m
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", ",".join(options), "none", path], check=True
            )
        volume = {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "storageClassName": spec["storageClassName"],
            "hostPath": {"path": str(path)},
            "claimRef": {key: metadata[key] for key in ("name", "namespace", "uid")},
        }
        if node and "ReadWriteMany" not in spec["accessModes"]:
            here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
            volume["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}
            }
        await self._kube.call("POST", _VOLUMES, {"metadata": {"name": path.name}, "spec": volume})
        self._made[metadata["uid"]] = path

    async def _grow(self, claim):
        wanted, metadata = claim["spec"]["resources"]["requests"], claim["metadata"]
        if claim["status"].get("capacity", wanted) != wanted:
            path = KINDS["PersistentVolumeClaim"].path(
                metadata["namespace"], metadata["name"], "status"
            )
            await self._kube.call(
                "PATCH", path, {"status": {"capacity": wanted}}, content_type=MERGE_PATCH
            )
