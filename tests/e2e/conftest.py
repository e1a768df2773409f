"""The tests get a kubeconfig: that of a new local cluster, or the one in E2E_KUBECONFIG."""

import os
import uuid

import pytest

from cluster.local import LocalCluster
from e2e.chart import ChartOperator
from e2e.site import STAND_IN, Site
from modelrecipe.bench.job import AIPERF_IMAGE
from standin import models


@pytest.fixture(scope="session")
def local_cluster():
    if "E2E_KUBECONFIG" in os.environ:
        pytest.skip("needs the local cluster")
    with LocalCluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kubeconfig(request):
    return os.environ.get("E2E_KUBECONFIG") or request.getfixturevalue("local_cluster").kubeconfig


@pytest.fixture(scope="session")
def installation(mirror):
    models.publish_catalogue(mirror)
    quick = {"autoscalerGrace": "2s", "registries": {AIPERF_IMAGE: STAND_IN}}
    return {"hub": {"endpoint": mirror.url}, **quick}


@pytest.fixture(scope="session")
def files():
    """Those of the real SmolLM2."""
    return models.smollm2()


@pytest.fixture
def tokenizer(files):
    return {name: content for name, content in files.items() if name.startswith("tokenizer")}


@pytest.fixture
def bare_cluster():
    """A cluster of its own, with nothing of ours in it."""
    if "E2E_KUBECONFIG" in os.environ:
        pytest.skip("needs the local cluster")
    with LocalCluster(crds=False) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def operator(kubeconfig, installation):
    installed = ChartOperator(kubeconfig, **installation)
    installed.install()
    return installed


@pytest.fixture
def reinstall(operator):
    """Upgrades the release with more values, for one test."""
    yield operator.install
    operator.install()


@pytest.fixture
def site(kubeconfig, mirror, operator):
    """A namespace under Pod Security `restricted`, in a cluster with one node of two B200s."""
    operator.start()
    logged = len(operator.log())
    site = Site(kubeconfig, f"t{uuid.uuid4().hex[:8]}", mirror, operator)
    site.create(
        "Namespace", site.namespace, labels={"pod-security.kubernetes.io/enforce": "restricted"}
    )
    site.pose_as("B200", count=2)
    site.eventually(lambda: site.get("ServiceAccount", "default"))
    yield site
    for kind in ("RecipeBenchmark", "ModelRecipe", "Deployment", "ReplicaSet", "Job"):
        site.http.delete(site.path(kind))
    site.http.delete(site.path("Pod"), params={"gracePeriodSeconds": 0})
    site.delete("Namespace", site.namespace)
    assert "Traceback" not in operator.log()[logged:], operator.tail(60)
