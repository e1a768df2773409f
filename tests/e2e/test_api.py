"""What `kubectl apply` itself accepts and refuses."""

import pytest
import yaml

from cluster import tools
from e2e.site import catalogue
from unit.support import modelrecipe, resource

MISTAKES = [
    ({}, "set model in spec, or in every target"),
    ({"targets": [{"gpus": ["B200"], "model": "a/b"}, {"gpus": ["H200"]}]}, "in every target"),
    ({"model": "a/b", "engine": "tgi"}, "spec.engine"),
    ({"model": "https://huggingface.co/a/b"}, "spec.model"),
    ({"model": "pvc://claim/../other"}, "spec.model"),
    ({"model": "a/b", "replica": 2}, "spec.replica"),
    ({"model": "a/b", "replicas": -1}, "spec.replicas"),
    ({"model": "a/b", "serving": {"memoryFraction": 90}}, "spec.serving.memoryFraction"),
    ({"model": "a/b", "adapters": [{"name": "x"}]}, "an adapter needs a path or a model"),
    ({"model": "a/b", "adapters": [{"name": "x", "path": "p"}] * 2}, "Duplicate value"),
    ({"model": "a/b", "cache": {"size": "lots"}}, "spec.cache.size"),
    ({"model": "a/b", "rollout": {"startupTimeout": "25h"}}, "24h at most"),
    ({"model": "a/b", "targets": [{"name": "x"}]}, "spec.targets[0].gpus"),
    ({"model": "a/b", "targets": [{"gpus": ["L4"] * 11}] * 3}, "32 GPU types"),
]


def test_plain_mistakes_are_refused_by_the_api_server_and_by_check(site):
    cases = [(resource(**spec), text) for spec, text in MISTAKES]
    cases += [(resource(name, model="a/b"), "starts with a letter") for name in ("7b", "x" * 46)]
    for recipe, expected in cases:
        reply = site.http.post(
            site.path("ModelRecipe"), json=recipe, params={"fieldValidation": "Strict"}
        )
        assert expected in reply.json().get("message", "accepted"), recipe
        assert modelrecipe("check", "--offline", "-", input=yaml.safe_dump(recipe)).exit_code == 1


def test_explain_describes_fields(site):
    explained = site.kubectl("explain", "modelrecipe.spec.targets.serving.contextLength").stdout
    assert "Longest sequence in tokens" in explained


@pytest.mark.parametrize(
    "name", [path.stem for path in (tools.ROOT / "manifests/recipes").iterdir()]
)
def test_rendered_objects_pass_kubernetes_validate_and_the_api_server(site, name):
    rendered = modelrecipe("render", "--offline", "--validate", catalogue(name))
    assert rendered.exit_code == 0, rendered.stderr
    result = site.kubectl("apply", "--dry-run=server", "-f", "-", input=rendered.stdout)
    assert (len(result.stdout.splitlines()), result.stderr) == (5, "")


def test_a_bad_recipe_names_its_field_and_disturbs_no_other(site):
    site.apply("bad-type", env={"A": ["list"]})
    site.apply("bad-flag", args={"max-num-sequences": 4})
    site.apply("bad-pod", pod={"containers": [{"name": "x", "image": "standin:1", "comand": []}]})
    site.apply()
    site.ready()
    assert "spec.env.A" in site.until("InvalidField", "bad-type", phase="Failed")["message"]
    message = site.until("UnknownFlag", "bad-flag")["message"]
    assert "spec.args.max-num-sequences" in message and "max-num-seqs" in message
    assert "comand" in site.until("AdmissionRefused", "bad-pod")["message"]
    assert site.names("PersistentVolumeClaim") == ["bad-pod-cache", "m-cache"]
