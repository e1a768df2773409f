"""A small blocking client that needs nothing but a kubeconfig."""

import json
import ssl
import subprocess
import time

import httpx2
import yaml
from kubernetes import client, config

from cluster import tools
from modelrecipe.control.kube import KINDS, MERGE_PATCH, Kind
from modelrecipe.hardware.table import GpuTable

MORE_KINDS = KINDS | {
    kind.name: kind
    for kind in (
        Kind("v1", "Namespace", "namespaces", namespaced=False),
        Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False),
        Kind("v1", "ResourceQuota", "resourcequotas"),
        Kind("v1", "LimitRange", "limitranges"),
        Kind("apps/v1", "ReplicaSet", "replicasets"),
        Kind("apps/v1", "StatefulSet", "statefulsets"),
        Kind("argoproj.io/v1alpha1", "Application", "applications"),
        Kind("argoproj.io/v1alpha1", "AppProject", "appprojects"),
        Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
    )
}


def eventually(check, seconds=90, explain=lambda: ""):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"not within {seconds} s\n{explain()}"
        time.sleep(0.15)
    return result


def await_crds(api, which="--all"):
    """kubectl fails, rather than waits, while a CRD has no conditions at all."""
    wait = ("wait", "--for=condition=Established", "crd", which)
    eventually(lambda: api.kubectl(*wait, check=False).returncode == 0)


class Api:
    def __init__(self, kubeconfig, namespace="default"):
        self.kubeconfig, self.namespace = str(kubeconfig), namespace
        settings = client.Configuration()
        config.load_kube_config(self.kubeconfig, client_configuration=settings)
        trust = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            trust.load_cert_chain(settings.cert_file, settings.key_file)
        headers = {entry["key"]: entry["value"] for entry in settings.auth_settings().values()}
        self.http = httpx2.Client(
            base_url=settings.host, verify=trust, headers=headers, timeout=120, trust_env=False
        )

    def path(self, kind, *rest):
        return MORE_KINDS[kind].path(self.namespace, *rest)

    def _checked(self, response):
        assert response.is_success, response.text
        return response.json()

    def get(self, kind, *name):
        response = self.http.get(self.path(kind, *name))
        return None if response.status_code == 404 else self._checked(response)

    def list(self, kind, selector=""):
        return self._checked(self.http.get(self.path(kind), params={"labelSelector": selector}))[
            "items"
        ]

    def create(self, kind, name, labels=None, annotations=None, **fields):
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        body = {"apiVersion": MORE_KINDS[kind].api_version, "kind": kind, "metadata": metadata}
        return self._checked(self.http.post(self.path(kind), json=body | fields))

    def patch(self, kind, *name, **fields):
        headers = {"Content-Type": MERGE_PATCH}
        return self._checked(
            self.http.patch(self.path(kind, *name), content=json.dumps(fields), headers=headers)
        )

    def delete(self, kind, name, **options):
        body = {"propagationPolicy": "Background", **options}
        response = self.http.request("DELETE", self.path(kind, name), json=body)
        assert response.is_success or response.status_code == 404, response.text

    def log(self, pod, **query):
        return self.http.get(self.path("Pod", pod, "log"), params=query).text

    def kubectl(self, *arguments, input=None, check=True):
        command = [tools.programs() / "bin/kubectl", "--kubeconfig", self.kubeconfig]
        command.append("--cache-dir=")  # or each cluster would leave a cache in ~/.kube
        text = input if input is None or isinstance(input, str) else yaml.safe_dump_all(input)
        result = subprocess.run(
            [*command, "-n", self.namespace, *arguments], input=text, capture_output=True, text=True
        )
        assert not (check and result.returncode), result.stderr
        return result

    def workers(self):
        nodes = self.list("Node", "!node-role.kubernetes.io/control-plane")
        return sorted(node["metadata"]["name"] for node in nodes)

    def pose(self, node, gpu=None, count=1, labels=None):
        """Make a node look as if it held `count` GPUs of a type, or none."""
        table = GpuTable()
        row = table.find(gpu) if gpu else None
        shown = {key: None for known in table for key in known.labels}
        amounts = {known.resource: None for known in table if known.resource}
        taints = None
        if row:
            key, values = next(iter(row.labels.items()))
            shown |= labels or {key: values[0]}
            amounts[row.resource] = str(count)
            taints = [{"key": row.resource, "value": "present", "effect": "NoSchedule"}]
            if row.arch == "arm64":
                taints.append(
                    {"key": "kubernetes.io/arch", "value": "arm64", "effect": "NoSchedule"}
                )
        self.patch("Node", node, "status", status={"capacity": amounts, "allocatable": amounts})
        self.patch("Node", node, metadata={"labels": shown}, spec={"taints": taints})
