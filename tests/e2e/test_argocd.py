"""Real Argo CD installs the operator and runs a recipe from Git."""

import json
import shutil
import subprocess

import yaml

from cluster import tools
from cluster.api import eventually
from e2e.argocd import MANIFESTS, ArgoCD
from e2e.chart import CHART, ChartOperator
from e2e.site import CLAIM, Site
from standin import models
from unit.support import resource


def health(recipe, folder):
    """The script's verdict, from Argo CD's own Lua."""
    (folder / "object.yaml").write_text(json.dumps(recipe))
    command = [tools.programs() / "bin/argocd", "admin", "settings", "resource-overrides", "health"]
    command += [folder / "object.yaml", "--argocd-cm-path", MANIFESTS / "argocd-cm.yaml"]
    return " ".join(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    )


def test_f28_the_health_script_on_statuses_that_the_operator_writes(site, tmp_path):
    def verdict():
        return health(site.get("ModelRecipe", "m"), tmp_path)

    repo = site.publish(stuck_on=models.shard_name(0))
    assert "STATUS: Progressing" in health(site.apply(), tmp_path)
    site.until("Downloading")
    assert "STATUS: Progressing MESSAGE: Downloading" in verdict()
    repo.stuck_on = None
    site.ready()
    assert "STATUS: Healthy" in verdict()
    assert "STATUS: Progressing" in health(site.edit(env={"STANDIN": "garbage"}), tmp_path)
    site.until("WrongAnswer")
    assert "STATUS: Degraded MESSAGE: WrongAnswer: 0 of 7" in verdict()
    site.edit(env=None, replicas=0)
    site.until("ScaledToZero", replicas=0)
    assert "STATUS: Healthy" in verdict()
    site.edit(suspend=True)
    site.until("Suspended")
    assert "STATUS: Suspended" in verdict()


def test_f27_a_recipe_lives_in_git(bare_cluster, mirror, installation, tmp_path):
    argo = ArgoCD(bare_cluster.kubeconfig, tmp_path)
    site = Site(bare_cluster.kubeconfig, "models", mirror, ChartOperator(bare_cluster.kubeconfig))
    site.pose_as("B200", count=3)
    repo = site.publish(stuck_on=models.shard_name(0))
    shutil.copytree(CHART, tmp_path / "charts/modelrecipe")
    file = tmp_path / "recipes/m.yaml"
    file.parent.mkdir()
    (file.parent / "other.yaml").write_text(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}"
    )

    def commit(**spec):
        file.write_text(yaml.safe_dump(resource(model=site.model, **spec)))
        argo.commit()

    def until(application, *state):
        def explain():
            log = argo.log("argocd", container="argocd-application-controller", tailLines=8)
            return yaml.safe_dump(argo.get("Application", application).get("status")) + log

        eventually(lambda: argo.state(application) == state, 180, explain)

    commit()
    argo.add("operator.yaml", **installation)
    until("modelrecipe", "Synced", "Healthy")
    argo.add("recipes.yaml")
    until("recipes", "Synced", "Progressing")
    site.until("Downloading")
    repo.stuck_on = None
    until("recipes", "Synced", "Healthy")
    assert site.chat("2+2=") == "4"

    site.kubectl("scale", "modelrecipe/m", "--replicas=2")
    site.ready(readyReplicas=2)
    commit(env={"STANDIN": "garbage"})
    until("recipes", "Synced", "Degraded")
    assert "WrongAnswer: 0 of 7" in str(argo.get("Application", "recipes")["status"]["resources"])
    commit()
    until("recipes", "Synced", "Healthy")
    site.ready(readyReplicas=2)
    # Only three commits and the scaling have changed the spec, and Argo CD tracks no child of ours.
    assert site.get("ModelRecipe", "m")["metadata"]["generation"] == 4
    tracked = argo.get("Application", "recipes")["status"]["resources"]
    assert {(r["kind"], r["status"]) for r in tracked} == {
        ("ConfigMap", "Synced"),
        ("ModelRecipe", "Synced"),
    }

    file.unlink()
    argo.commit()
    site.eventually(lambda: not site.list("ModelRecipe") and not site.pods())
    until("recipes", "Synced", "Healthy")
    assert "config.json" in site.on_volume("print(*P().rglob('config.json'))") and site.names(
        CLAIM
    ) == ["m-cache"]
