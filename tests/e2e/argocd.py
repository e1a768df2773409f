"""Real Argo CD in one pod, reading a Git repository on this machine."""

import subprocess

import yaml

from cluster import tools
from cluster.api import Api, await_crds

MANIFESTS = tools.ROOT / "manifests/argocd"
_VARIABLES = {
    "ARGOCD_GPG_ENABLED": "false",
    "ARGOCD_PLUGINSOCKFILEPATH": "/tmp",
    "ARGOCD_ASK_PASS_SOCK": "/tmp/ask.sock",
    "HOME": "/tmp",
}
_REDIS = "--redis=127.0.0.1:6379"


def _crd(kind):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
    }
    spec["versions"] = [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}]
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{plural}.argoproj.io"}, "spec": spec}


def _container(name, *command):
    variables = _VARIABLES | {"ARGOCD_BINARY_NAME": name}
    return {
        "name": name,
        "image": "programs:1",
        "command": command,
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "volumeMounts": [{"name": "git", "mountPath": "/git"}],
    }


class ArgoCD(Api):
    def __init__(self, kubeconfig, repository):
        super().__init__(kubeconfig, "argocd")
        self.repository = repository
        self.git("init", "--initial-branch=main")
        self.create("Namespace", "argocd")
        self.kubectl("apply", "-f", "-", input=[_crd("Application"), _crd("AppProject")])
        await_crds(self)
        self.kubectl("apply", "-f", MANIFESTS / "argocd-cm.yaml")
        labels = {"app.kubernetes.io/part-of": "argocd"}
        self.create("Secret", "argocd-secret", labels, stringData={"server.secretkey": "test"})
        anything = {"destinations": [{"server": "*", "namespace": "*"}], "sourceRepos": ["*"]}
        self.create(
            "AppProject",
            "default",
            spec=anything | {"clusterResourceWhitelist": [{"group": "*", "kind": "*"}]},
        )
        self.kubectl(
            "create",
            "clusterrolebinding",
            "argocd",
            "--clusterrole=cluster-admin",
            "--serviceaccount=argocd:default",
        )
        containers = [
            _container("redis", "redis-server", "--save", ""),
            _container("argocd-repo-server", "argocd", _REDIS),
            _container(
                "argocd-application-controller",
                "argocd",
                _REDIS,
                "--repo-server=127.0.0.1:8081",
                "--persist-resource-health",
            ),
        ]
        volumes = [{"name": "git", "hostPath": {"path": str(repository)}}]
        self.create("Pod", "argocd", spec={"containers": containers, "volumes": volumes})

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        subprocess.run(
            ["git", *identity, *arguments], cwd=self.repository, check=True, capture_output=True
        )

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=change")
        self.refresh()

    def refresh(self):
        for application in self.list("Application"):
            asked = {"annotations": {"argocd.argoproj.io/refresh": "normal"}}
            self.patch("Application", application["metadata"]["name"], metadata=asked)

    def add(self, file, **values):
        """One of the shipped Applications, pointed at this repository."""
        application = yaml.safe_load((MANIFESTS / file).read_text())
        source = application["spec"]["source"]
        source["repoURL"] = "file:///git"
        source.get("helm", {}).get("valuesObject", {}).update(values)
        self.kubectl("apply", "-f", "-", input=[application])

    def state(self, application):
        status = self.get("Application", application).get("status", {})
        return status.get("sync", {}).get("status"), status.get("health", {}).get("status")
