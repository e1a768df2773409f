"""One process runs the pods of all nodes."""

import asyncio
import sys
import traceback
from pathlib import Path

from cluster import relay
from cluster.api import MORE_KINDS
from cluster.node import images, kubelet_api, network
from cluster.node.pod import Pod
from cluster.node.sandbox import NotReady
from cluster.node.storage import Provisioner
from modelrecipe.control.kube import connect
from modelrecipe.control.store import Store, Watch
from modelrecipe.plan.observed import annotation


class Node:
    def __init__(self, kube, folder, programs):
        self.kube, self.folder, self.bubblewrap = kube, folder, programs / "bwrap"
        self.pods, self._pulls, self._attached = {}, {}, {}
        self._network_changed, self._claims_changed = asyncio.Event(), asyncio.Event()
        handlers = {
            "Pod": self._pod_changed,
            "Node": lambda _: None,
            "Service": lambda _: self._network_changed.set(),
            "EndpointSlice": lambda _: self._network_changed.set(),
            "PersistentVolumeClaim": lambda _: self._claims_changed.set(),
            "StorageClass": lambda _: self._claims_changed.set(),
        }
        self.stores = {kind: Store(MORE_KINDS[kind], on) for kind, on in handlers.items()}
        self.services = network.Services(self.stores)

    def _pod_changed(self, pod):
        metadata = pod["metadata"]
        held = self.stores["Pod"].get((metadata["namespace"], metadata["name"]))
        if held is None:
            if gone := self.pods.pop(metadata["uid"], None):
                gone.task.cancel()
        elif pod["spec"].get("nodeName"):
            if metadata["uid"] not in self.pods:
                self.pods[metadata["uid"]] = started = Pod(self, pod)
                started.task.add_done_callback(_show_failure)
            if "deletionTimestamp" in metadata:
                self.pods[metadata["uid"]].stop(metadata["deletionGracePeriodSeconds"])

    async def pull(self, node, image):
        seconds = annotation(self.stores["Node"].get((None, node)), images.PULL_SECONDS)
        if seconds and "modelrecipe:" not in image:
            if (node, image) not in self._pulls:
                self._pulls[node, image] = asyncio.create_task(asyncio.sleep(float(seconds)))
            await asyncio.shield(self._pulls[node, image])

    def attach(self, pod, claim_name):
        """The claim's folder. A ReadWriteOnce volume is on one node at a time."""
        claim = self.stores["PersistentVolumeClaim"].get((pod["metadata"]["namespace"], claim_name))
        if not claim or not claim["spec"].get("volumeName"):
            raise NotReady("VolumeNotBound", f"{claim_name} is not bound")
        users = self._attached.setdefault(claim["metadata"]["uid"], set())
        others = (self.pods[uid] for uid in users if uid in self.pods)
        nodes = {other.spec["nodeName"] for other in others if not other.is_finished}
        if claim["spec"]["accessModes"] == ["ReadWriteOnce"] and nodes - {pod["spec"]["nodeName"]}:
            raise NotReady("FailedAttachVolume", f"Multi-Attach error for {claim_name}")
        users.add(pod["metadata"]["uid"])
        return self.folder / "volumes" / claim["spec"]["volumeName"]

    async def run(self):
        await asyncio.gather(
            self.services.run(self._network_changed),
            Provisioner(self.kube, self.stores, self.folder / "volumes").run(self._claims_changed),
            *(Watch(self.kube, store, None, None).run() for store in self.stores.values()),
        )


def _show_failure(task):
    if not task.cancelled() and task.exception():
        traceback.print_exception(task.exception())


async def main(folder, api_port, programs):
    network.create_bridge()
    to_api = relay.tunnel(folder / "out", api_port)
    to_outside = relay.forwarder(lambda *_: asyncio.open_unix_connection(folder / "out"))
    await asyncio.start_server(to_api, "127.0.0.1", api_port)
    await asyncio.start_server(to_api, network.API_ADDRESS, 443)
    await asyncio.start_server(to_outside, network.GATEWAY, network.PROXY_PORT)
    async with connect(str(folder / "kubeconfig")) as kube:
        node = Node(kube, folder, programs)
        await kubelet_api.serve(node)
        await asyncio.start_unix_server(relay.proxy(lambda *_: True), folder / "in")
        await node.run()


asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])))
