import subprocess

import pytest
import yaml

from cluster import tools
from modelrecipe.api.installation import Gpu
from modelrecipe.hardware.table import GpuTable, Inventory

PRODUCT = "nvidia.com/gpu.product"


def node(labels, memory="1Ti"):
    return {"metadata": {"name": "n", "labels": labels}, "status": {"capacity": {"memory": memory}}}


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ({PRODUCT: "NVIDIA-GB200"}, "GB200"),
        ({PRODUCT: "NVIDIA-GH200-480GB"}, "NVIDIA-GH200-480GB"),
        ({PRODUCT: "NVIDIA-L40S"}, "L40S"),
        ({PRODUCT: "NVIDIA-H100-NVL", "karpenter.azure.com/sku-gpu-name": "H100"}, "H100-NVL"),
        ({"cloud.google.com/gke-accelerator": "nvidia-h200-141gb"}, "H200"),
        ({"eks.amazonaws.com/instance-gpu-name": "l4"}, "L4"),
        ({"karpenter.azure.com/sku-gpu-name": "A100"}, "A100-40GB"),
        (
            {
                "karpenter.k8s.aws/instance-gpu-name": "a100",
                "node.kubernetes.io/instance-type": "p4de.24xlarge",
            },
            "A100-80GB",
        ),
        ({"gpu.intel.com/device-id.0300-e223.present": "true"}, "B70"),
        ({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}, "MI300X"),
    ],
)
def test_a_nodes_gpu_is_matched_whole(labels, name):
    assert GpuTable().of_node(node(labels)).name == name


def test_a_nodes_own_report_beats_the_table():
    table = GpuTable()
    mig = {PRODUCT: "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", "nvidia.com/gpu.memory": "9984"}
    assert table.of_node(node(mig)).memory_mib == 9984
    assert table.of_node(node({PRODUCT: "NVIDIA-GB10"}, "125506464Ki")).memory_mib == 122564
    assert table.of_node(node({})) is None


def test_an_installation_adds_rows_and_pools_that_scale_from_zero():
    table = GpuTable(
        [Gpu.model_validate({"name": "T4", "memoryMib": 15360, "labels": {PRODUCT: ["Tesla-T4"]}})]
    )
    inventory = Inventory.of(table, [node({PRODUCT: "Tesla-T4"})], ["b200"])
    assert [gpu.name for gpu in inventory.present] == ["B200", "T4"]
    assert not inventory.offers(table.find("H200")) and inventory.offers(table.find("cpu"))


def test_kind_reads_its_config_and_the_nodes_pose_as_the_flagships_gpus(tmp_path):
    config = tools.ROOT / "kind-config.yaml"
    workers = [n for n in yaml.safe_load(config.read_text())["nodes"] if n["role"] == "worker"]
    assert [GpuTable().of_node(node(n["labels"])).name for n in workers] == [
        "B200",
        "GB200",
        "H200",
    ]

    # kind parses and validates before it makes a node. This `docker` lists none and does nothing.
    (tmp_path / "docker").write_text('#!/bin/sh\n[ "$1" = info ] && echo {} || [ "$1" = ps ]\n')
    (tmp_path / "docker").chmod(0o755)

    def create(text):
        command = [tools.programs() / "bin/kind", "create", "cluster", "--config", "-"]
        variables = {
            "PATH": str(tmp_path),
            "HOME": str(tmp_path),
            "KIND_EXPERIMENTAL_PROVIDER": "docker",
        }
        return subprocess.run(
            command, input=text, env=variables, capture_output=True, text=True
        ).stderr

    assert "Creating cluster" in create(config.read_text())
    assert "Creating cluster" not in create(config.read_text().replace("labels:", "label:"))
