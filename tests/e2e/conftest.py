"""The tests get a kubeconfig: that of a new local cluster, or the one in E2E_KUBECONFIG."""

import os
import uuid

import pytest

from cluster.local import LocalCluster
from cluster.processes import Operator
from e2e.site import Site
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
    return {"hub": {"endpoint": mirror.url}, "autoscalerGrace": "2s"}


@pytest.fixture(scope="session")
def operator(kubeconfig, installation, tmp_path_factory):
    process = Operator(kubeconfig, tmp_path_factory.mktemp("operator"), **installation).start()
    yield process
    process.kill()


@pytest.fixture
def reinstall(operator, installation):
    """Restarts the operator with more settings, for one test."""

    def restart(**settings):
        operator.configure(**installation | settings)
        operator.restart()

    yield restart
    restart()


@pytest.fixture
def site(kubeconfig, mirror, operator):
    """A namespace under Pod Security `restricted`, in a cluster with one node of two B200s."""
    if operator.popen.poll() is not None:
        operator.start()
    logged = len(operator.log.read_text())
    site = Site(kubeconfig, f"t{uuid.uuid4().hex[:8]}", mirror, operator)
    site.create(
        "Namespace", site.namespace, labels={"pod-security.kubernetes.io/enforce": "restricted"}
    )
    site.pose_as("B200", count=2)
    site.eventually(lambda: site.get("ServiceAccount", "default"))
    yield site
    for kind in ("ModelRecipe", "Deployment", "ReplicaSet", "Job"):
        site.http.delete(site.path(kind))
    site.http.delete(site.path("Pod"), params={"gracePeriodSeconds": 0})
    site.delete("Namespace", site.namespace)
    assert "Traceback" not in operator.log.read_text()[logged:], operator.tail(60)
