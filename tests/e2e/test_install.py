"""Helm, kustomize, RBAC and monitoring."""

import json
import shutil

import yaml

from cluster import tools
from cluster.api import Api, eventually
from e2e.chart import CHART, NAMESPACE, ChartOperator, prometheus_rules
from e2e.site import Site, catalogue, example

CRD = "crd/modelrecipes.modelrecipe.dev"


def test_helm_installs_upgrades_and_uninstalls_and_models_keep_serving(
    bare_cluster, mirror, installation, tmp_path
):
    operator = ChartOperator(bare_cluster.kubeconfig, **installation)
    operator.install()
    site = Site(bare_cluster.kubeconfig, "default", mirror, operator)
    site.pose_as("B200")
    site.apply()
    site.ready()
    pods, first = site.pod_names(), operator.pods()

    newer = shutil.copytree(CHART, tmp_path / "chart")
    (crd,) = (newer / "files/crds").glob("*modelrecipes*")
    crd.write_text(crd.read_text().replace("Worker pods.", "Reworded."))
    changes = ("--reuse-values", "--set", "image.tag=next", "--wait")
    operator.helm("upgrade", "modelrecipe", newer, *changes)
    assert "Reworded." in site.kubectl("get", CRD, "-o", "yaml").stdout and operator.pods() != first
    eventually(
        lambda: len(operator.api.list("Pod")) == 1 and operator.metric("reconcile_seconds_count")
    )
    assert operator.metric("api_writes_total") == 0

    operator.helm("uninstall", "modelrecipe", "--wait")
    assert site.get("ModelRecipe", "m") and site.pod_names() == pods and site.chat("2+2=") == "4"


def test_kustomize_installs_and_download_jobs_follow_its_image(bare_cluster, mirror, tmp_path):
    settings = (
        shutil.copytree(tools.ROOT / "manifests/install", tmp_path / "i") / "kustomization.yaml"
    )
    settings.write_text(
        settings.read_text().replace(
            "newName: modelrecipe", "newName: registry.example/modelrecipe"
        )
    )
    operator = ChartOperator(bare_cluster.kubeconfig)
    operator.api.kubectl("apply", "--server-side", "-k", settings.parent)
    operator.api.kubectl("set", "env", "deployment/modelrecipe", f"HF_ENDPOINT={mirror.url}")
    operator.api.kubectl("rollout", "status", "deployment/modelrecipe")
    site = Site(bare_cluster.kubeconfig, "default", mirror, operator)
    site.apply(gpus=["cpu"])
    site.ready()
    assert site.pods(pool="download")[0]["spec"]["containers"][0]["image"].startswith(
        "registry.example/"
    )
    assert all(json.loads(line)["levelname"] for line in operator.log().splitlines())


def test_the_flagship_is_admitted_under_a_quota_a_limit_range_and_restricted(site):
    hard = {
        "requests.cpu": "8",
        "requests.memory": "32Gi",
        "limits.cpu": "16",
        "limits.memory": "128Gi",
    }
    hard |= {"requests.nvidia.com/gpu": "1", "requests.storage": "100Gi"}
    site.create("ResourceQuota", "team", spec={"hard": hard})
    site.create(
        "LimitRange",
        "team",
        spec={
            "limits": [{"type": "Container", "default": {"cpu": "4"}, "max": {"memory": "100Gi"}}]
        },
    )
    site.eventually(lambda: site.get("ResourceQuota", "team")["status"])
    site.kubectl("apply", "-f", catalogue("qwen3.6-35b-a3b"))
    site.ready("qwen36", gpu="B200")
    for pod in site.list("Pod"):
        assert pod["spec"]["automountServiceAccountToken"] is False


def can(api, user, verb, resource, *options):
    return (
        api.kubectl(
            "auth", "can-i", verb, resource, f"--as={user}", *options, check=False
        ).returncode
        == 0
    )


def test_with_listed_namespaces_the_operator_has_no_rights_in_others(site, reinstall):
    reinstall(namespaces=[site.namespace])
    site.apply()
    site.ready()
    account, elsewhere = f"system:serviceaccount:{NAMESPACE}:modelrecipe", Api(site.kubeconfig)
    assert can(site, account, "get", "secrets") and not can(elsewhere, account, "get", "secrets")
    for verb, resource in [("list", "secrets"), ("create", "pods"), ("patch", "recipebenchmarks")]:
        assert not can(site, account, verb, resource)


def test_the_usual_view_and_edit_roles_cover_recipes(site):
    for role in ("view", "edit"):
        site.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    site.eventually(
        lambda: (
            can(site, "edit", "create", "modelrecipes")
            and can(site, "view", "list", "modelrecipes")
        )
    )
    assert not can(site, "view", "create", "modelrecipes")
    assert not can(site, "edit", "patch", "modelrecipes", "--subresource=status")


def test_prometheus_evaluates_the_alerts_and_the_manuals_keda_query(site, local_cluster):
    scaled = example("scaling-out", "ScaledObject")["spec"]
    site.apply(scaled["scaleTargetRef"]["name"])
    site.ready("qwen36")
    site.frontend("/standin", {"queued": 7}, "qwen36")
    labels = {"namespace": "default", "recipe": "qwen36"}  # as the chart's PodMonitor gives them
    engines = {
        "job_name": "engines",
        "static_configs": [{"targets": ["qwen36-frontend:8000"], "labels": labels}],
    }
    site.apply(args={"no-such-flag": 1})
    site.until("UnknownFlag")
    (operator,) = site.operator.api.list("Pod")
    job = {
        "job_name": "operator",
        "static_configs": [{"targets": [f"{operator['status']['podIP']}:8080"]}],
    }
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [job, engines],
    }
    files = {"main": yaml.safe_dump(settings | {"rule_files": ["alerts"]})}
    site.create(
        "ConfigMap",
        "prometheus",
        data=files | {"alerts": prometheus_rules()},
    )
    command = ["prometheus", "--config.file=/settings/main", "--storage.tsdb.path=/tmp/data"]
    mounts = [{"name": "settings", "mountPath": "/settings"}]
    site.start_pod(
        "prometheus",
        "",
        container={"image": "programs:1", "command": command, "volumeMounts": mounts},
        volumes=[{"name": "settings", "configMap": {"name": "prometheus"}}],
    )

    def alerts():
        reply = site.http.get(site.path("Pod", "prometheus:9090", "proxy/api/v1/alerts"))
        return (
            [alert["labels"] for alert in reply.json()["data"]["alerts"]]
            if reply.is_success
            else []
        )

    expected = {"alertname": "ModelRecipeFailed", "namespace": site.namespace, "recipe": "m"}
    site.eventually(lambda: any(labels.items() >= expected.items() for labels in alerts()))
    query = {"query": scaled["triggers"][0]["metadata"]["query"]}
    url = site.path("Pod", "prometheus:9090", "proxy/api/v1/query")
    (series,) = site.eventually(lambda: site.http.get(url, params=query).json()["data"]["result"])
    assert series["value"][1] == "7"
