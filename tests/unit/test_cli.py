"""init, check and render, with the real Hub client against the mirror."""

import json

import pytest
import yaml

from cluster import tools
from modelrecipe.engines import ENGINES
from modelrecipe.engines.figures import figures
from standin import models
from unit.support import modelrecipe, resource

FLAGSHIP = tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml"


@pytest.fixture(autouse=True)
def installation(mirror, tmp_path, monkeypatch):
    models.publish_catalogue(mirror)
    (tmp_path / "config.yaml").write_text(json.dumps({"hub": {"endpoint": mirror.url}}))
    monkeypatch.setenv("MODELRECIPE_CONFIG", str(tmp_path / "config.yaml"))


def check(**spec):
    result = modelrecipe("check", "-o", "json", "-", input=json.dumps(resource(**spec)))
    return result.exit_code, [finding["code"] for finding in json.loads(result.stdout)["findings"]]


def test_init_lists_and_prints_the_catalogue():
    listed = [row["name"] for row in json.loads(modelrecipe("init", "-o", "json").stdout)]
    assert len(listed) == 6
    assert modelrecipe("init", "qwen3.6-35b-a3b").stdout == FLAGSHIP.read_text()
    assert "smollm2-cpu" in modelrecipe("init", "smollm-cpu").stderr
    for name in listed:
        assert modelrecipe("check", "-", input=modelrecipe("init", name).stdout).exit_code == 0


def test_init_drafts_a_recipe_that_passes(mirror):
    text = modelrecipe("init", models.MACARON).stdout
    spec = yaml.safe_load(text)["spec"]
    assert spec["serving"] == {"reasoningParser": "qwen3", "toolCallParser": "qwen3_coder"}
    assert spec["speculation"]["method"] == "mtp" and len(spec["adapters"]) == 4
    assert check(**spec) == (0, [])
    mirror.publish("org/7B_stripped", models.checkpoint(models.QWEN))
    text = modelrecipe("init", "org/7B_stripped").stdout
    assert "speculation" not in yaml.safe_load(text)["spec"] and "No MTP" in text
    assert modelrecipe("check", "-", input=text).exit_code == 0
    assert modelrecipe("init", "org/absent").exit_code == 1


def test_check_tells_the_hubs_refusals_apart(mirror, monkeypatch):
    mirror.publish("org/gated", models.checkpoint(), token="hf_x")
    mirror.publish("org/down", models.checkpoint(), status=500)
    assert check(model="org/absent") == (1, ["RepositoryNotFound"])
    assert check(model="org/gated", revision="v9") == (1, ["RevisionNotFound"])
    assert check(model="org/gated", revision="f" * 40) == (1, ["RevisionNotFound"])
    assert check(model="org/gated") == (1, ["AccessDenied"])
    assert check(model="org/gated", tokenSecret={"name": "hf"}) == (0, ["FactsUnavailable"])
    assert check(model="org/down") == (0, ["FactsUnavailable"])
    monkeypatch.setenv("HF_TOKEN", "hf_x")
    assert check(model="org/gated") == (0, [])


@pytest.mark.parametrize(
    ("files", "codes"),
    [
        ({"mtp.safetensors": models.safetensors(["mtp.fc.weight"])}, []),
        (
            {
                "model.safetensors.index.json": json.dumps(
                    {"weight_map": {"model.layers.40.x": models.shard_name(0)}}
                ).encode()
            },
            [],
        ),
        ({}, ["NoMtpTensors"]),
    ],
)
def test_f17_mtp_is_found_in_the_index_or_a_header_but_not_in_the_config(mirror, files, codes):
    mirror.publish("org/mtp", models.checkpoint(models.QWEN) | files)
    assert check(model="org/mtp", speculation={"method": "mtp"})[1] == codes


def test_render_picks_a_target_and_pins_its_commit(mirror):
    made = list(yaml.safe_load_all(modelrecipe("render", FLAGSHIP, "--gpu", "h200").stdout))
    assert [obj["kind"] for obj in made] == [
        "PersistentVolumeClaim",
        "Job",
        "ConfigMap",
        "Deployment",
        "Service",
    ]
    assert mirror.repos["Qwen/Qwen3.6-35B-A3B-FP8"].main in str(made[3])
    b70 = FLAGSHIP.with_name("qwen3.6-arc-b70.yaml")
    assert 'gpu.intel.com/xe: "2"' in modelrecipe("render", b70, "--target", "tp2").stdout
    refused = modelrecipe("render", FLAGSHIP, "--gpu", "L4")
    assert (refused.exit_code, refused.stdout) == (1, "") and "B200, GB200, H200" in refused.stderr


def test_wrong_usage_exits_with_2():
    assert modelrecipe("check", "absent.yaml").exit_code == modelrecipe("check").exit_code == 2


def test_reference_cs_counters():
    page = """vllm:spec_decode_num_drafts_total{engine="0"} 24363
vllm:spec_decode_num_draft_tokens_total{engine="0"} 73089
vllm:spec_decode_num_accepted_tokens_total{engine="0"} 52259
vllm:spec_decode_num_accepted_tokens_per_pos_total{position="0"} 20640
vllm:spec_decode_num_accepted_tokens_per_pos_total{position="1"} 17201
vllm:spec_decode_num_accepted_tokens_per_pos_total{position="2"} 14418
"""
    found = figures(ENGINES["vllm"].metrics, [page])
    assert (f"{found.accept_rate:.1%}", f"{found.accept_length:.3f}") == ("71.5%", "3.145")
    assert [f"{rate:.1%}" for rate in found.accept_by_position] == ["84.7%", "70.6%", "59.2%"]


def test_sglangs_gauges_read_zero_as_no_data():
    idle, busy = (
        f"sglang:spec_accept_length {n}\nsglang:spec_accept_rate {n / 4}\n" for n in (0, 3)
    )
    assert figures(ENGINES["sglang"].metrics, [idle]).accept_length is None
    found = figures(ENGINES["sglang"].metrics, [idle, busy])
    assert (found.accept_length, found.accept_rate) == (3, 0.75)
