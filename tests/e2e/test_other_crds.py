"""What we render or document for other makers' controllers, against their real CRDs."""

import json
import re

import pytest
import yaml

from e2e import crds
from e2e.site import catalogue, example
from unit.support import modelrecipe, needs_shared_data, resource

pytestmark = needs_shared_data

SPANNING = {"nodes": 2, "serving": {"tensorParallel": 16}, "frontend": {"router": "prefix"}}
RICH = {
    "files": {"t.jinja": "{{ x }}"},
    "env": {"A": 1},
    "replicas": 2,
    "pod": {"labels": {"a": "b"}},
}


def rendered(recipe, *options):
    result = modelrecipe("render", "--offline", "-", *options, input=recipe)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def accepts(site, text):
    site.kubectl(
        "apply", "--server-side", "--dry-run=server", "--validate=strict", "-f-", input=text
    )
    broken = re.sub(r"(replicas|port): \d+", r"\1: many", text)
    assert site.kubectl("apply", "--dry-run=server", "-f-", input=broken, check=False).returncode


@pytest.mark.parametrize(
    ("crd", "options"), [("leaderworkersets", []), ("dynamographdeployments", ["--dynamo"])]
)
def test_rendered_workers(site, crd, options):
    definition = crds.published(crd)
    for version in definition["spec"]["versions"]:  # there is no webhook to convert
        version["storage"] = version["name"] != "v1alpha1"
    with crds.installed(site, definition):
        for engine in ("vllm", "sglang"):
            recipe = resource(model="org/model", engine=engine, **SPANNING | RICH)
            accepts(site, rendered(json.dumps(recipe), *options))
        for gpu in ("B200", "GB200", "H200"):
            accepts(
                site, rendered(catalogue("qwen3.6-35b-a3b").read_text(), "--gpu", gpu, *options)
            )


def test_the_manuals_http_route(site):
    route = example("scaling-out", "HTTPRoute")
    with crds.installed(site, crds.published("httproutes")):
        accepts(site, yaml.safe_dump(route))
    (backend,) = route["spec"]["rules"][0]["backendRefs"]
    objects = yaml.safe_load_all(rendered(catalogue("qwen3.6-35b-a3b").read_text()))
    (service,) = (obj for obj in objects if obj["kind"] == "Service")
    assert backend == {
        "name": service["metadata"]["name"],
        "port": service["spec"]["ports"][0]["port"],
    }
