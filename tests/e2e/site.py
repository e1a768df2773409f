"""One test's namespace, reached by a kubeconfig alone."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from cluster import tools
from cluster.api import Api, eventually
from modelrecipe.api import names
from modelrecipe.plan.observed import condition, is_leaving
from standin import models

OUR_KINDS = ("ConfigMap", "ControllerRevision", "Deployment", "Job", "Pod", "Service")
CLAIM = "PersistentVolumeClaim"
PATIENCE = int(os.environ.get("E2E_SECONDS", 120))
STAND_IN = "standin:1"
# Reads or changes a volume from a pod, as a user would have to.
_SCRIPT = "import os, pathlib; os.chdir('/v'); P = pathlib.Path\n"
IDLE = "import signal; signal.pause()"


def catalogue(name):
    return tools.ROOT / f"manifests/recipes/{name}.yaml"


def example(page, kind):
    blocks = re.findall(r"```yaml\n(.*?)```", (tools.ROOT / f"docs/{page}.md").read_text(), re.S)
    return next(found for found in map(yaml.safe_load, blocks) if found.get("kind") == kind)


def assert_coherent(recipe):
    """What holds of every status that the operator ever writes."""
    ready, stalled, busy = (condition(recipe, kind) for kind in ("Ready", "Stalled", "Reconciling"))
    assert not (stalled and (ready or busy)), recipe["status"]
    assert not ready or recipe["status"]["readyReplicas"] > 0, recipe["status"]


class Site(Api):
    def __init__(self, kubeconfig, namespace, mirror, operator):
        super().__init__(kubeconfig, namespace)
        self.mirror, self.operator = mirror, operator
        self.model = f"test/{namespace}"
        self.nodes = self.workers()

    def pose_as(self, *gpus, count=1):
        for index, node in enumerate(self.nodes):
            self.pose(node, gpus[index] if index < len(gpus) else None, count)

    def publish(self, suffix="", files=None, **settings):
        return self.mirror.publish(self.model + suffix, files or models.checkpoint(), **settings)

    def apply(self, name="m", gpus=("B200",), **spec):
        """A recipe of this test's own model, which is published if it has not been."""
        if self.model not in self.mirror.repos:
            self.publish()
        targets = {"targets": [{"gpus": list(gpus)}]} if gpus else {}
        return self.create("ModelRecipe", name, spec={"model": self.model, **targets, **spec})

    def edit(self, name="m", **spec):
        return self.patch("ModelRecipe", name, spec=spec)

    def retry(self, name="m"):
        self.patch("ModelRecipe", name, metadata={"annotations": {names.RETRY: str(time.time())}})

    def status(self, name="m"):
        return self.get("ModelRecipe", name)["status"]

    def until(self, reason, name="m", seconds=PATIENCE, **fields):
        """The status, once it describes the current spec and Ready has this reason."""

        def check():
            recipe = self.get("ModelRecipe", name)
            assert_coherent(recipe)
            status = recipe["status"]
            by_type = {entry["type"]: entry for entry in status.get("conditions", ())}
            is_current = status["observedGeneration"] == recipe["metadata"]["generation"]
            matches = is_current and by_type["Ready"]["reason"] == reason
            matches = matches and all(status.get(key) == value for key, value in fields.items())
            return matches and status | by_type | {"message": by_type["Ready"]["message"]}

        return self.eventually(check, seconds)

    def ready(self, name="m", **fields):
        """Serving, with no pod coming or going."""

        def is_settled():
            recipe = self.get("ModelRecipe", name)
            is_busy = condition(recipe, "Reconciling") or any(map(is_leaving, self.pods(name)))
            return not is_busy

        self.until("Serving", name, **fields)
        self.eventually(is_settled)
        return self.until("Serving", name, **fields)

    def eventually(self, check, seconds=PATIENCE):
        return eventually(check, seconds, self.describe)

    def describe(self):
        ours = [*self.list("RecipeBenchmark")[:2], *self.list("ModelRecipe")[:3]]
        statuses = yaml.safe_dump([resource["status"] for resource in ours])
        listing = self.kubectl("get", "pods,jobs,pvc,deployments,events", "-o", "wide").stdout
        logs = [
            self.log(pod["metadata"]["name"], container=container["name"], tailLines=12)
            for pod in self.list("Pod")[:4]
            for container in pod["spec"]["containers"]
        ]
        return "\n".join([statuses, listing, *logs, self.operator.tail(15)])

    def pods(self, name="m", pool="worker"):
        return self.list("Pod", names.selector(name, pool))

    def pod_names(self, name="m"):
        return sorted(pod["metadata"]["name"] for pod in self.pods(name))

    def names(self, kind):
        return sorted(obj["metadata"]["name"] for obj in self.list(kind, names.RECIPE))

    def events(self, reason):
        ours = (e for e in self.list("Event") if e["involvedObject"]["kind"] == "ModelRecipe")
        return [event for event in ours if event["reason"] == reason]

    def frontend(self, path, body=None, name="m", port=8000):
        """Through the Service, as soon as it has an endpoint."""
        url = self.path("Service", f"{names.child(name, 'frontend')}:{port}", "proxy") + path

        def ask():
            reply = self.http.post(url, json=body) if body else self.http.get(url)
            return reply.status_code not in (502, 503) and reply

        return self.eventually(ask)

    def chat(self, text, name="m", model=None):
        body = {"model": model or name, "messages": [{"role": "user", "content": text}]}
        reply = self.frontend(
            "/v1/chat/completions", body | {"max_tokens": 20, "temperature": 0}, name
        )
        return reply.raise_for_status().json()["choices"][0]["message"]["content"]

    def pod_spec(self, script=IDLE, *, container=(), **spec):
        program = {"name": "main", "image": STAND_IN, "command": ["python3", "-uc", script]}
        program["securityContext"] = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }
        security = {
            "runAsUser": 1000,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        spec = {"containers": [program | dict(container)], "securityContext": security, **spec}
        return spec | {"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0}

    def start_pod(self, name, script, **spec):
        self.create("Pod", name, spec=self.pod_spec(script, **spec) | {"restartPolicy": "Never"})

    def run_pod(self, script, **spec):
        self.start_pod("script", script, **spec)
        self.eventually(
            lambda: self.get("Pod", "script")["status"]["phase"] in ("Succeeded", "Failed")
        )
        phase, log = self.get("Pod", "script")["status"]["phase"], self.log("script")
        self.delete("Pod", "script")
        assert phase == "Succeeded", log
        return log.strip()

    def on_volume(self, script, claim="m-cache"):
        return self.run_pod(
            _SCRIPT + script,
            container={"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
            volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claim}}],
        )

    def occupy(self, node, resource="nvidia.com/gpu"):
        """Another tenant takes one of the node's GPUs."""
        name, here = f"tenant-{node}", {"kubernetes.io/hostname": node}
        amounts = {"resources": {"limits": {resource: 1}}}
        self.start_pod(name, IDLE, container=amounts, nodeSelector=here)
        self.eventually(lambda: self.get("Pod", name)["spec"].get("nodeName"))
        return name

    def storage_class(self, provisioner="nfs.csi.k8s.io", **fields):
        if "E2E_KUBECONFIG" in os.environ:
            pytest.skip("needs the local cluster, which provisions for any class")
        name = f"{self.namespace}-{len(self.list('StorageClass'))}"
        self.create("StorageClass", name, provisioner=provisioner, **fields)
        return name

    def claim(self, name, mode="ReadWriteMany", **fields):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Ti"}}}
        self.create(CLAIM, name, spec=spec | {"storageClassName": self.storage_class(**fields)})

    def secret(self, name, **data):
        self.delete("Secret", name)
        self.create("Secret", name, stringData=data)

    def cli(self, *arguments, **options):
        command = [Path(sys.executable).with_name("modelrecipe"), *arguments, "-n", self.namespace]
        variables = os.environ | {"KUBECONFIG": self.kubeconfig, "COLUMNS": "200"}
        if options.pop("background", False):
            return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)
        return subprocess.run(command, env=variables, capture_output=True, text=True, **options)

    def cli_json(self, *arguments):
        result = self.cli(*arguments, "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def metric(self, series):
        return self.operator.metric(series)

    def assert_quiet(self, seconds=3):
        """The operator writes nothing, once the writes under way have ended."""

        def writes_in_a_while():
            before = self.metric("api_writes_total")
            time.sleep(seconds)
            return self.metric("api_writes_total") - before

        assert not (writes_in_a_while() and writes_in_a_while()), self.describe()

    def restart_operator(self):
        self.operator.restart()
        self.eventually(
            lambda: self.metric("reconcile_seconds_count") >= len(self.list("ModelRecipe"))
        )
