"""Placement by the real scheduler, on nodes that pose as GPU types."""

import time

import pytest

from e2e.site import CLAIM, catalogue
from modelrecipe.plan.observed import condition
from standin import models

NVFP4, FP8 = "nvidia/Qwen3.6-35B-A3B-NVFP4", "Qwen/Qwen3.6-35B-A3B-FP8"


def apply_flagship(site):
    site.kubectl("apply", "-f", catalogue("qwen3.6-35b-a3b"))


def running_command(site, name):
    return " ".join(site.frontend("/standin", name=name).json()["arguments"])


@pytest.mark.parametrize(
    ("gpu", "model", "backend"),
    [("B200", NVFP4, "trtllm_mha"), ("GB200", NVFP4, "trtllm_mha"), ("H200", FP8, "flashinfer")],
)
def test_the_flagship_gets_its_checkpoint_flags_and_node(site, gpu, model, backend):
    site.pose_as("L4", gpu, "H100")
    apply_flagship(site)
    status = site.ready("qwen36", gpu=gpu, model=model)
    assert site.pods("qwen36")[0]["spec"]["nodeName"] == site.nodes[1]
    command = running_command(site, "qwen36")
    assert model.replace("/", "--") in command and f"--attention-backend {backend}" in command
    assert "--speculative-num-steps 3" in command
    assert status["speculation"].startswith("mtp:3 (length")
    assert status["PreferredTarget"]["status"] == str(gpu != "H200")
    assert site.names(CLAIM) == ["qwen36-cache"]


@pytest.mark.parametrize(
    ("file", "name", "gpu", "served"),
    [
        ("nemotron-3.5-lightning", "nemotron-3.5-lightning", "GB10", [models.LIGHTNING]),
        ("macaron-v1-tall", "macaron", "GB10", ["L0", "L1", "L2", "L3", "macaron-base"]),
        ("qwen3.6-rtx-pro-6000", "qwen36-rtx", "RTX-PRO-6000", [FP8]),
        ("qwen3.6-arc-b70", "qwen36-b70", "B70", [models.INT8]),
    ],
)
def test_each_catalogue_recipe_deploys_on_its_hardware(site, file, name, gpu, served):
    site.pose_as(gpu, count=4 if gpu == "B70" else 1)
    site.kubectl("apply", "-f", catalogue(file))
    status = site.ready(name, gpu=gpu)
    assert set(served) <= set(status["servedNames"])
    assert {site.chat("2+2=", name, model) for model in status["servedNames"]} == {"4"}


def test_a_node_with_two_cards_gets_the_next_target_of_the_same_gpu(site):
    site.pose_as("B70", count=2)
    site.kubectl("apply", "-f", catalogue("qwen3.6-arc-b70"))
    status = site.ready("qwen36-b70", target="tp2")
    assert "Insufficient gpu.intel.com/xe" in status["passedOver"][0]["message"]


def test_a_full_pool_sends_the_flagship_to_h200_until_a_retry(site):
    site.pose_as("B200", "H200")
    tenant = site.occupy(site.nodes[0])
    sent = site.mirror.repos[NVFP4].weight_bytes_sent
    apply_flagship(site)
    status = site.ready("qwen36", gpu="H200", model=FP8)
    assert site.chat("2+2=", "qwen36") == "4"
    assert status["PreferredTarget"]["status"] == "False" and site.events("Fallback")
    why = {entry["target"]: entry["message"] for entry in status["passedOver"]}
    assert "Insufficient nvidia.com/gpu" in why["B200"] and "no GB200 node" in why["GB200"]
    assert site.mirror.repos[NVFP4].weight_bytes_sent == sent

    pods = site.pod_names("qwen36")
    site.retry("qwen36")  # still full
    site.eventually(lambda: "handledRetry" in site.status("qwen36"))
    site.ready("qwen36", target="H200")
    site.delete("Pod", tenant)
    site.assert_quiet()
    assert site.pod_names("qwen36") == pods
    site.retry("qwen36")
    assert site.ready("qwen36", gpu="B200")["PreferredTarget"]["status"] == "True"


def test_on_a_shared_file_system_the_fallback_keeps_its_claim(site):
    site.pose_as("B200", "H200")
    site.occupy(site.nodes[0])
    site.apply(gpus=["B200", "H200"], cache={"storageClassName": site.storage_class()})
    site.ready(gpu="H200")
    assert site.names(CLAIM) == ["m-cache"]


def test_from_zero_nodes_it_waits_for_the_one_that_an_autoscaler_promised(site, reinstall):
    reinstall(scaleFromZero=["H200"], autoscalerGrace="8s")
    site.pose_as()
    apply_flagship(site)
    (pod,) = site.eventually(lambda: site.pods("qwen36", "pull"))
    subject = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")} | {"kind": "Pod"}
    site.create("Event", "scale-up", involvedObject=subject, reason="TriggeredScaleUp")
    time.sleep(12)
    assert site.until("NoRoom", "qwen36")["target"] == "H200"
    assert len(site.pods("qwen36", "pull")) == 1
    site.pose_as("H200")
    site.ready("qwen36", gpu="H200")


def test_when_no_node_comes_it_waits_for_any_target(site):
    site.pose_as()
    apply_flagship(site)
    site.eventually(
        lambda: "Waiting for room on B200 or GB200 or H200" in str(site.status("qwen36"))
    )
    site.eventually(lambda: len(site.pods("qwen36", "pull")) == 3)
    site.assert_quiet()
    assert not condition(site.get("ModelRecipe", "qwen36"), "Stalled")
    site.edit("qwen36", suspend=True)
    site.until("Suspended", "qwen36")
    site.edit("qwen36", suspend=False)
    site.pose_as(None, "GB200")
    site.ready("qwen36", gpu="GB200", model=NVFP4)
    assert not site.pods("qwen36", "pull")


def test_a_lost_pool_moves_the_recipe_with_a_volume_that_the_new_node_can_reach(site):
    site.pose_as("B200", "H200")
    site.apply(gpus=["B200", "H200"])
    site.ready(gpu="B200")
    site.pose_as(None, "H200")
    site.delete("Pod", site.pod_names()[0], gracePeriodSeconds=0)
    status = site.ready(gpu="H200")
    assert status["passedOver"][0]["reason"] in ("NoRoom", "VolumeUnreachable")
    assert site.names(CLAIM) == ["m-cache", "m-cache-h200"]


def test_a_mistake_in_the_serving_target_does_not_move_the_recipe(site):
    site.pose_as("B200", "H200")
    site.apply(gpus=["B200", "H200"])
    site.ready(gpu="B200")
    pods = site.pod_names()
    site.edit(targets=[{"gpus": ["B200"], "args": {"enforce-eagre": True}}, {"gpus": ["H200"]}])
    assert site.until("UnknownFlag", gpu="B200")["Checked"]["status"] == "False"
    site.assert_quiet()
    assert site.pod_names() == pods and site.chat("2+2=") == "4"


def test_with_no_targets_the_smallest_gpu_that_fits_is_chosen(site):
    site.pose_as("B200", "L4", "L40S")
    site.pose(site.nodes[2], "L40S", labels={"karpenter.k8s.aws/instance-gpu-name": "l40s"})
    site.publish(files=models.checkpoint(models.LLAMA | {"max_position_embeddings": 262144}))
    site.apply(gpus=None)  # one sequence takes 32 GiB
    status = site.ready(gpu="L40S")
    assert [(e["target"], e["reason"]) for e in status["passedOver"]] == [("L4", "DoesNotFit")]
    assert "findings" not in status


def test_an_extra_container_behind_the_service_with_files_and_a_second_port(site):
    site.create("ConfigMap", "plugins", data={"p": "from a ConfigMap"})
    serve = "import http.server as h; h.test(h.SimpleHTTPRequestHandler, port=8200, bind='0.0.0.0')"
    site.apply(
        frontend={"port": 8200},
        files={"plugin.py": {"configMap": "plugins", "key": "p"}, "t.jinja": "{{ messages }}"},
        serving={"chatTemplate": "t.jinja"},
        pod={
            "containers": [
                {"name": "router", "image": "standin:1", "command": ["python3", "-c", serve]}
            ]
        },
    )
    site.ready()
    assert "Directory listing" in site.frontend("/").text
    assert site.frontend("/files/plugin.py", port=8001).text == "from a ConfigMap"
    assert site.frontend("/files/t.jinja", port=8001).text == "{{ messages }}"
    assert "/files/t.jinja" in site.frontend("/standin", port=8001).json()["arguments"]
