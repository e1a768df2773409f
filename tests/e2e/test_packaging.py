"""The chart's files, the wheel, the Dockerfile and the workflows."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import jsonschema
import pytest
import yaml
from uv import find_uv_bin

from cluster import tools
from cluster.api import eventually
from cluster.local import LocalCluster
from cluster.processes import Process
from e2e.chart import CHART, helm, prometheus_rules, rendered
from modelrecipe.api.installation import Installation
from unit.support import resource

FLAGSHIP = tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_one_version_everywhere():
    version = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    assert Installation().image == f"modelrecipe:{version}"


def test_the_charts_values_are_the_installations_settings():
    values = {
        "podDefaults": {"runtimeClassName": "nvidia"},
        "registries": {"vllm/": "mirror.example/"},
    }
    settings = yaml.safe_load(rendered(**values)["ConfigMap", "r"]["data"]["settings.yaml"])
    assert settings.keys() | {"image"} == {
        field.alias for field in Installation.model_fields.values()
    }
    assert Installation.model_validate(settings) == Installation.model_validate(values)


@pytest.mark.parametrize(
    "values", [{"replica": 1}, {"podDefaults": {"runtimeClass": "x"}}, {"hub": {"endpoint": 1}}]
)
def test_the_values_schema_refuses_mistakes(values):
    assert "schema" in helm("template", CHART, values=values, check=False).stderr


@pytest.mark.skipif(not shutil.which("promtool"), reason="conda-forge's Prometheus has no promtool")
def test_promtool_accepts_the_alerts_and_the_dashboards_queries(tmp_path):
    (tmp_path / "rules").write_text(prometheus_rules())
    assert "15 rules found" in run("promtool", "check", "rules", tmp_path / "rules")


def test_the_editors_schema():
    schema = json.loads((tools.ROOT / "schemas/modelrecipe.json").read_text())
    for path in FLAGSHIP.parent.iterdir():
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(resource(model="a/b", serving={"contextLenght": 1}), schema)


def test_actionlint_accepts_the_workflows():
    run(tools.programs() / "bin/actionlint", *(tools.ROOT / ".github/workflows").iterdir())


def assert_works(folder, elsewhere):
    variables = {"PATH": f"{folder}/bin", "HOME": str(elsewhere)}
    options = {"cwd": elsewhere, "env": variables}
    assert (
        run(folder / "bin/modelrecipe", "init", "qwen3.6-35b-a3b", **options)
        == FLAGSHIP.read_text()
    )
    plugin = (tools.programs() / "bin/kubectl", "modelrecipe")
    assert (
        json.loads(run(*plugin, "check", "--offline", "-o", "json", FLAGSHIP, **options))["recipes"]
        == 1
    )
    assert "launcher.checks.py" in run(*plugin, "render", "--offline", FLAGSHIP, **options)
    lonely = subprocess.run([*plugin, "operator"], capture_output=True, text=True, **options)
    assert lonely.returncode == 1 and "no cluster to talk to" in lonely.stderr
    with LocalCluster(controllers=False) as cluster:
        variables = {
            "PATH": f"{folder}/bin:{tools.SYSTEM_PATH}",
            "KUBECONFIG": str(cluster.kubeconfig),
        }
        operator = Process([*plugin, "operator"], elsewhere / "log", variables).start()
        cluster.callback(operator.kill)
        cluster.api.create("ModelRecipe", "m", spec={"model": "pvc://absent"})
        eventually(
            lambda: "ClaimMissing" in str(cluster.api.get("ModelRecipe", "m")),
            explain=operator.tail,
        )


def test_the_dockerfiles_steps_in_a_clean_folder(tmp_path):
    source, target = tmp_path / "source", tmp_path / "image"
    build = (tools.ROOT / "Dockerfile").read_text().split("\nFROM ")[0]
    for step, text in re.findall(r"^(COPY|RUN) (.*)", build, re.M):
        words = shlex.split(text.replace("/opt/modelrecipe", str(target)))
        if step == "RUN":
            run(sys.executable if words[0] == "python" else words[0], *words[1:], cwd=source)
        elif (tools.ROOT / words[0]).is_dir():
            shutil.copytree(tools.ROOT / words[0], source / words[1], symlinks=True)
        else:
            (source / words[1]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(tools.ROOT / words[0], source / words[1])
    shutil.rmtree(source)
    assert_works(target, tmp_path)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout(tmp_path, origin):
    uv, package = find_uv_bin(), f"git+file://{tools.ROOT}"
    if origin == "wheel":
        run(uv, "build", "--out-dir", tmp_path, tools.ROOT)  # by way of the source distribution
        (package,) = tmp_path.glob("*.whl")
    run(uv, "venv", "--python", sys.executable, tmp_path / "venv")
    run(
        uv,
        "pip",
        "install",
        "--python",
        tmp_path / "venv",
        "-c",
        tools.ROOT / "requirements/runtime.txt",
        package,
    )
    assert_works(tmp_path / "venv", tmp_path)
