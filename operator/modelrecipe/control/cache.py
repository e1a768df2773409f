"""Everything that the operator watches, and which recipes each change concerns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from modelrecipe.api import names
from modelrecipe.api.base import KIND, Json
from modelrecipe.api.installation import Installation
from modelrecipe.control.kube import KINDS, Kube
from modelrecipe.control.store import Key, Store, Watch, key_of
from modelrecipe.hardware.table import GpuTable, Inventory
from modelrecipe.plan.observed import Observed, label, name

_CLAIM = "PersistentVolumeClaim"
_CHILDREN = (
    "ConfigMap",
    "ControllerRevision",
    "Deployment",
    "Job",
    "Pod",
    "PodDisruptionBudget",
    "Service",
)


def _groups(obj: Json) -> Iterator[Hashable]:
    for key in (names.RECIPE, names.CLAIM):
        if value := label(obj, key):
            yield obj["metadata"]["namespace"], key, value


def _only(*fields: str) -> Callable[[Json], Json]:
    return lambda obj: {
        k: v for k, v in obj.items() if k in ("apiVersion", "kind", "metadata", *fields)
    }


def _trim_pod(pod: Json) -> Json:
    return pod | {"spec": {"nodeName": pod["spec"].get("nodeName")}}


def _trim_node(node: Json) -> Json:
    """Without what changes at each heartbeat."""
    metadata = {key: node["metadata"].get(key, {}) for key in ("name", "uid", "labels")}
    memory = node["status"].get("capacity", {}).get("memory")
    return {"metadata": metadata, "status": {"capacity": {"memory": memory}}}


_TRIM = {"ConfigMap": _only(), "Job": _only("status"), "Pod": _trim_pod}


class Cache:
    def __init__(self, installation: Installation, enqueue: Callable[[Key], None]) -> None:
        self._installation, self._enqueue = installation, enqueue
        self._table = GpuTable(installation.gpus)
        self._cluster: tuple[Inventory, dict[str, Json]] | None = None
        self._claim_readers: dict[Key, set[Key]] = defaultdict(set)
        self.stores = {
            kind: Store(KINDS[kind], self._child_changed, _groups, _TRIM.get(kind, lambda obj: obj))
            for kind in _CHILDREN
        }
        self.stores |= {
            KIND: Store(KINDS[KIND], lambda recipe: enqueue(key_of(recipe))),
            _CLAIM: Store(KINDS[_CLAIM], self._claim_changed, _groups),
            "Node": Store(KINDS["Node"], self._cluster_changed, trim=_trim_node),
            "StorageClass": Store(KINDS["StorageClass"], self._cluster_changed),
        }
        self.recipes = self.stores[KIND]

    def watches(self, kube: Kube) -> list[Watch]:
        """All but the recipes', which kopf runs. Claims are unfiltered, for the shared ones."""
        namespaces: list[str | None] = [*self._installation.namespaces] or [None]
        return [
            Watch(kube, store, namespace, names.RECIPE if kind in _CHILDREN else None)
            for kind, store in self.stores.items()
            if kind != KIND
            for namespace in (namespaces if store.kind.namespaced else [None])
        ]

    def _child_changed(self, child: Json) -> None:
        if recipe := label(child, names.RECIPE):
            self._enqueue((child["metadata"]["namespace"], recipe))

    def _claim_changed(self, claim: Json) -> None:
        self._child_changed(claim)
        for reader in self._claim_readers.pop(key_of(claim), ()):
            self._enqueue(reader)

    def _cluster_changed(self, _: Json) -> None:
        if self._cluster is not None:
            self._cluster = None
            for key in self.recipes.keys():  # noqa: SIM118
                self._enqueue(key)

    def forget(self, key: Key) -> None:
        for claim in [claim for claim, readers in self._claim_readers.items() if key in readers]:
            self._claim_readers[claim].discard(key)
            if not self._claim_readers[claim]:
                del self._claim_readers[claim]

    def observe(self, resource: Json) -> Observed:
        key = namespace, recipe = key_of(resource)
        if self._cluster is None:
            nodes, on_demand = self.stores["Node"].all(), self._installation.scale_from_zero
            classes = {name(found): found for found in self.stores["StorageClass"].all()}
            self._cluster = Inventory.of(self._table, nodes, on_demand), classes

        def claim(wanted: str) -> Json | None:
            self._claim_readers[namespace, wanted].add(key)
            return self.stores[_CLAIM].get((namespace, wanted))

        def revisions_on(wanted: str) -> list[Json]:
            return self.stores["ControllerRevision"].group(
                (namespace, names.CLAIM, names.slug(wanted))
            )

        group = (namespace, names.RECIPE, recipe)
        return Observed(
            resource=resource,
            inventory=self._cluster[0],
            classes=self._cluster[1],
            labelled={kind: self.stores[kind].group(group) for kind in (*_CHILDREN, _CLAIM)},
            claim=claim,
            revisions_on=revisions_on,
        )
