"""The worker pod, and what a revision's key covers."""

import importlib.util

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster import tools
from cluster.node.sandbox import expand
from modelrecipe.api.base import GIB
from modelrecipe.api.crd import BENCHMARK, RECIPE
from modelrecipe.api.pod import Pod
from modelrecipe.api.worker import Cache
from modelrecipe.hub.facts import Ref
from modelrecipe.render import objects, pods
from modelrecipe.render.revision import Revision
from modelrecipe.render.worker import freeze
from standin.models import facts
from unit.support import settings


def revision(**spec):
    return freeze(settings(**spec), "m-cache", ["m-cache"], {})


def test_every_pod_field_reaches_the_pod():
    zone = {"key": "zone", "operator": "Exists"}
    given = {
        "resources": {"requests": {"cpu": 0.5}, "limits": {"memory": "4Gi"}},
        "shmSize": "1Gi",
        "runtimeClassName": "nvidia",
        "nodeSelector": {"a": "b"},
        "affinity": {
            "nodeAffinity": {pods.REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}
        },
        "tolerations": [{"key": "team"}],
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}],
        "labels": {"team": "x"},
        "annotations": {"note": "y"},
        "volumes": [{"name": "extra", "emptyDir": {}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        "imagePullSecrets": [{"name": "registry"}],
        "imagePullPolicy": "Always",
        "priorityClassName": "high",
        "securityContext": {"runAsUser": 2000, "supplementalGroups": [109]},
        "containers": [{"name": "router", "image": "r"}],
    }
    assert given.keys() == {field.alias for field in Pod.model_fields.values()}
    template = revision(pod=given).worker
    spec, (engine, router) = template["spec"], template["spec"]["containers"]
    for same in (
        "runtimeClassName",
        "nodeSelector",
        "topologySpreadConstraints",
        "resourceClaims",
        "imagePullSecrets",
        "priorityClassName",
    ):
        assert spec[same] == given[same]
    for added in ("tolerations", "volumes"):
        assert spec[added][-1:] == given[added]
    assert engine["resources"] == {
        "requests": {"cpu": "0.5", "memory": "4Gi"},
        "limits": {"memory": "4Gi"},
        "claims": [{"name": "gpu"}],
    }
    terms = spec["affinity"]["nodeAffinity"][pods.REQUIRED]["nodeSelectorTerms"]
    assert len(terms) == 5 and all(
        t["matchExpressions"][0] == zone and len(t["matchExpressions"]) == 2 for t in terms
    )
    assert (engine["imagePullPolicy"], engine["volumeMounts"][-1:]) == (
        "Always",
        given["volumeMounts"],
    )
    assert spec["securityContext"].items() >= given["securityContext"].items()
    assert (template["metadata"]["labels"]["team"], template["metadata"]["annotations"]) == (
        "x",
        {"note": "y"},
    )
    assert router["resources"]["limits"] and router["securityContext"] == pods.CONFINED


@pytest.mark.parametrize(
    ("gpu", "image", "resource"),
    [
        ("GB200", "mirror.example/vllm-openai:v0.27.1", "nvidia.com/gpu"),
        ("B70", "mirror.example/vllm-openai-xpu:v0.27.1", "gpu.intel.com/xe"),
        ("MI300X", "mirror.example/vllm-openai-rocm:v0.27.1", "amd.com/gpu"),
    ],
)
def test_each_vendor_gets_its_image_and_resource(gpu, image, resource):
    installation = {
        "registries": {"vllm/": "mirror.example/"},
        "podDefaults": {"runtimeClassName": "x"},
    }
    spec = revision(gpu=gpu, engineVersion="0.27.1", installation=installation).worker["spec"]
    engine = spec["containers"][0]
    assert (engine["image"], engine["resources"]["limits"][resource]) == (image, "1")
    assert spec["runtimeClassName"] == "x"


def test_f20_the_grace_period_outlasts_the_pause_and_the_drain():
    spec = revision().worker["spec"]
    engine = spec["containers"][0]
    drain = int(engine["args"][engine["args"].index("--shutdown-timeout") + 1])
    assert (
        spec["terminationGracePeriodSeconds"]
        > engine["lifecycle"]["preStop"]["sleep"]["seconds"] + drain
    )


def test_the_key_covers_what_shapes_pods_and_nothing_else():
    key = revision().key
    outside = {
        "replicas": 3,
        "suspend": True,
        "rollout": {"startupTimeout": "1h"},
        "cache": {"size": "1Ti"},
    }
    outside |= {"frontend": {"service": {"type": "NodePort"}}, "checks": {"default": True}}
    assert revision(**outside).key == key
    inside = [
        {"env": {"A": 1}},
        {"servedNames": ["x"]},
        {"apiKeySecret": {"name": "k"}},
        {"gpu": "H200"},
        {"checks": {"image": True}},
    ]
    assert len({key, *(revision(**change).key for change in inside)}) == len(inside) + 1


def test_the_key_never_changes_between_versions():
    """A new value here would restart every model pod at an upgrade."""
    assert (
        revision(serving={"contextLength": 4096}, adapters=[{"name": "a", "model": "o/a"}]).key
        == "bf81a84d"
    )


def test_a_shared_volume_has_room_for_a_fallback_and_its_update():
    known = {
        Ref("org/model", "main"): facts(weights=20 * GIB),
        Ref("org/larger", "main"): facts(weights=35 * GIB),
    }
    frozen = freeze(settings(facts=facts(weights=20 * GIB)), "m-cache", [], known)
    assert objects.claim_size(frozen, Cache(), objects.ONCE) == "50Gi"
    assert objects.claim_size(frozen, Cache(), objects.MANY) == "100Gi"


def test_a_stored_revision_opens_whole():
    frozen = revision(files={"a": "<&> \u2028"})
    assert Revision.unpack({"data": frozen.packed()}).data() == frozen.data()


@given(st.text("$()Ax", max_size=12))
def test_users_text_survives_the_kubelets_expansion(text):
    assert expand(pods.literal(text), {"A": "secret"}) == text


def test_generated_files_are_current():
    module = importlib.util.spec_from_file_location("generate", tools.ROOT / "scripts/generate.py")
    generate = importlib.util.module_from_spec(module)
    module.loader.exec_module(generate)
    for path, text in (
        generate.generated() | generate.install_manifest(tools.programs() / "bin/helm")
    ).items():
        assert (tools.ROOT / path).read_text() == text, "run `make generate`"
        assert len(text) < 200_000  # client-side apply keeps a copy in an annotation


def test_every_field_is_described():
    def undescribed(schema):
        for name, field in schema.get("properties", {}).items():
            yield from [] if "description" in field else [name]
            yield from undescribed(field.get("items", field))

    for resource_type in (RECIPE, BENCHMARK):
        assert list(undescribed(resource_type.schema())) == ["metadata"]
