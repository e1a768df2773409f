"""The GPU table, and which of its rows a cluster's nodes hold."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

import yaml

from modelrecipe.api.base import Json, quantity
from modelrecipe.api.installation import Gpu

PRODUCT_LABEL = "nvidia.com/gpu.product"

# Stands in where neither the recipe nor any node names a GPU type.
ANY_GPU = Gpu(name="any")


@cache
def _built_in() -> tuple[Gpu, ...]:
    data = yaml.load(files(__package__).joinpath("gpus.yaml").read_bytes(), yaml.CSafeLoader)

    def spelled_out(labels: Json) -> Json:
        return {key: v for short, v in labels.items() for key in data["keys"].get(short, [short])}

    return tuple(
        Gpu.model_validate(row | {"labels": spelled_out(row.get("labels", {}))})
        for row in data["gpus"]
    )


def unlisted(product: str) -> Gpu:
    """A GPU known only by NVIDIA's product label."""
    return Gpu(name=product, labels={PRODUCT_LABEL: [product]})


class GpuTable:
    def __init__(self, extra: Iterable[Gpu] = ()) -> None:
        self._rows = {gpu.name.lower(): gpu for gpu in (*_built_in(), *extra)}

    def __iter__(self) -> Iterator[Gpu]:
        return iter(self._rows.values())

    def find(self, name: str) -> Gpu | None:
        """By name, or by a value of NVIDIA's product label."""
        return self._rows.get(name.lower()) or self._labelled({PRODUCT_LABEL: name})

    def _labelled(self, labels: dict[str, str]) -> Gpu | None:
        return next((gpu for gpu in self if has_gpu(labels, gpu)), None)

    def of_node(self, node: Json) -> Gpu | None:
        """The node's GPU. Its own report of the memory beats the table's."""
        labels = node["metadata"].get("labels", {})
        product = labels.get(PRODUCT_LABEL)
        # The product label is exact where a cloud's is not: it tells a MIG slice from its card.
        gpu = (self.find(product) or unlisted(product)) if product else self._labelled(labels)
        if gpu is None:
            return None
        reported: Json = {}
        if (memory := labels.get("nvidia.com/gpu.memory", "")).isdecimal():
            reported["memory_mib"] = int(memory)
        elif gpu.unified_memory and (memory := node["status"].get("capacity", {}).get("memory")):
            reported["memory_mib"] = int(quantity(memory)) // 2**20
        version = [labels.get(f"nvidia.com/gpu.compute.{part}", "") for part in ("major", "minor")]
        if all(part.isdecimal() for part in version):
            reported["capability"] = float(".".join(version))
        return gpu.model_copy(update=reported)


def has_gpu(labels: dict[str, str], gpu: Gpu) -> bool:
    return any(labels.get(key) in values for key, values in gpu.labels.items())


@dataclass(frozen=True)
class Inventory:
    """The table as one cluster sees it."""

    table: GpuTable
    present: tuple[Gpu, ...] = ()
    """Types that the cluster has nodes of, or can scale up from zero."""
    hosts: tuple[tuple[str, str], ...] = ()
    """GPU type and host name of each node."""
    most: Mapping[str, int] = field(default_factory=dict)
    """The most GPUs on one node, for the types that no autoscaler provides."""
    is_all_tainted: bool = False
    """A pod without tolerations has nowhere to go."""

    @classmethod
    def of(cls, table: GpuTable, nodes: Iterable[Json], on_demand: Iterable[str]) -> "Inventory":
        present: dict[str, Gpu] = {}
        hosts = []
        most: dict[str, int] = {}
        tainted = []
        for node in nodes:
            gpu = table.of_node(node)
            tainted.append(bool(node.get("spec", {}).get("taints")))
            host = node["metadata"].get("labels", {}).get("kubernetes.io/hostname")
            hosts.append((gpu.name if gpu else "", host or node["metadata"]["name"]))
            # Where nodes differ, the largest decides: only what is sure to fail is refused.
            if gpu and (gpu.memory_mib or 0) >= (present.get(gpu.name, gpu).memory_mib or 0):
                present[gpu.name] = gpu
            if gpu and (count := node.get("status", {}).get("capacity", {}).get(gpu.resource)):
                most[gpu.name] = max(most.get(gpu.name, 0), int(quantity(count)))
        for name in on_demand:
            listed = table.find(name) or unlisted(name)
            present.setdefault(listed.name, listed)
            most.pop(listed.name, None)
        types = tuple(present[name] for name in sorted(present))
        return cls(table, types, tuple(sorted(hosts)), most, bool(tainted) and all(tainted))

    def find(self, name: str) -> Gpu | None:
        if name == ANY_GPU.name:
            return ANY_GPU
        row = self.table.find(name)
        wanted = row.name if row else name
        return next((gpu for gpu in self.present if gpu.name == wanted), row)

    def offers(self, gpu: Gpu) -> bool:
        return not gpu.labels or any(other.name == gpu.name for other in self.present)

    def hosts_of(self, gpu: Gpu) -> list[str]:
        return [host for name, host in self.hosts if name == gpu.name or not gpu.labels]
