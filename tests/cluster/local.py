"""Real etcd, API server, controller manager and scheduler on loopback, and the node."""

import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import yaml

from cluster import tools
from cluster.api import Api, await_crds, eventually
from cluster.node.network import GATEWAY, KUBELET_PORT, SERVICES
from cluster.processes import Process, free_ports

NODES = ("node-1", "node-2", "node-3")


class LocalCluster(ExitStack):
    def __init__(self, *, controllers=True, node=True, crds=True):
        super().__init__()
        self._controllers, self._node, self._crds = controllers, node, crds
        self.processes = {}

    def __enter__(self):
        tools.check_prerequisites()
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _run(self, name, *command, **variables):
        process = Process(command, self.folder / f"{name}.log", variables).start()
        self.processes[name] = process
        self.callback(process.kill)

    def _start(self):
        temporary = tempfile.TemporaryDirectory(prefix="modelrecipe-", ignore_cleanup_errors=True)
        self.folder = Path(self.enter_context(temporary))
        self.kubeconfig, self._bin = self.folder / "kubeconfig", tools.programs() / "bin"
        self._start_api_server()
        if self._crds:  # before the controllers, whose garbage collector is slow to learn of one
            self.api.kubectl("apply", "--server-side", "-f", tools.ROOT / "crds")
            await_crds(self.api)
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        local_path = {
            "provisioner": "rancher.io/local-path",
            "volumeBindingMode": "WaitForFirstConsumer",
        }
        self.api.create("StorageClass", "standard", annotations=default, **local_path)
        if self._controllers:
            self._start_controllers()
        if self._controllers and self._node:
            self._start_nodes()

    def _start_api_server(self):
        folder, token = self.folder, secrets.token_hex(16)
        client, peer, self._port = free_ports(3)
        etcd, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        self._run(
            "etcd",
            self._bin / "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            "--unsafe-no-fsync",
        )
        key = folder / "accounts.key"
        subprocess.run(
            [self._bin / "openssl", "genrsa", "-out", key], check=True, capture_output=True
        )
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        # The API server reaches nodes and pods through this socket, and never by their addresses.
        way_in = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": f"{folder}/in"}}}
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": way_in}],
        }
        (folder / "egress.yaml").write_text(yaml.safe_dump(egress))
        self._run(
            "apiserver",
            self._bin / "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=local",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-cluster-ip-range={SERVICES}",
            f"--egress-selector-config-file={folder}/egress.yaml",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        )
        self.write_kubeconfig(self.kubeconfig, token)
        explain = self.processes["apiserver"].tail
        eventually((folder / "apiserver.key").exists, explain=explain)
        self.api = Api(self.kubeconfig)
        self.await_api_server()

    def await_api_server(self):
        def is_ready():
            with suppress(httpx2.TransportError):
                return self.api.http.get("/readyz").is_success

        eventually(is_ready, explain=self.processes["apiserver"].tail)

    def write_kubeconfig(self, path, token):
        server = f"https://127.0.0.1:{self._port}"
        cluster = {"server": server, "certificate-authority": f"{self.folder}/apiserver.crt"}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        }
        path.write_text(yaml.safe_dump(content))

    def _start_controllers(self):
        common = (f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        common += ("--kube-api-qps=500", "--kube-api-burst=1000")
        self._run("scheduler", self._bin / "kube-scheduler", *common)
        self._run(
            "controllers",
            self._bin / "kube-controller-manager",
            *common,
            "--controllers=*,-node-lifecycle-controller,-persistentvolume-attach-detach-controller",
            f"--root-ca-file={self.folder}/apiserver.crt",
            f"--flex-volume-plugin-dir={self.folder}/flex",
            "--pvclaimbinder-sync-period=2s",
        )

    def _start_nodes(self):
        self._run(
            "relay", sys.executable, Path(__file__).with_name("relay.py"), self.folder / "out"
        )
        eventually((self.folder / "out").exists)
        self._run(
            "node",
            *("unshare", "-rnmpf", "--mount-proc", "--kill-child"),
            *(sys.executable, "-m", "cluster.node", self.folder, self._port, self._bin),
            PYTHONPATH=str(tools.ROOT / "tests"),
        )
        for name in NODES:
            self.add_node(name)
        eventually((self.folder / "in").exists, explain=self.processes["node"].tail)
        eventually(lambda: self.api.get("ServiceAccount", "default"))

    def add_node(self, name):
        status = {
            "capacity": {"cpu": "1024", "memory": "8Ti", "pods": "500"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": GATEWAY}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
        }
        self.api.create("Node", name, labels={"kubernetes.io/hostname": name}, status=status)
