"""Everything that the operator watches, and which resources each change concerns."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cache, partial

from modelrecipe.api import names
from modelrecipe.api.base import BENCHMARK_KIND, GROUP_KIND, KIND, Json
from modelrecipe.api.installation import Installation
from modelrecipe.bench.scene import Scene
from modelrecipe.control.kube import KINDS, Kube
from modelrecipe.control.queue import Queue
from modelrecipe.control.store import Key, Store, Watch, key_of
from modelrecipe.hardware.table import GpuTable, Inventory
from modelrecipe.plan.observed import Observed, is_leaving, label, name, owner

_CLAIM = "PersistentVolumeClaim"
_CHILDREN = (
    "ConfigMap",
    "ControllerRevision",
    "Deployment",
    "Job",
    GROUP_KIND,
    "Pod",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
    "Service",
    "ServiceAccount",
)

# The nodes' GPUs, and the StorageClasses by name.
Cluster = tuple[Inventory, dict[str, Json]]


def _groups(obj: Json) -> Iterator[Hashable]:
    for key in (names.RECIPE, names.CLAIM, names.BENCHMARK, names.BORROWS):
        if value := label(obj, key):
            yield obj["metadata"]["namespace"], key, value


def _by_subject(benchmark: Json) -> Iterator[Hashable]:
    yield benchmark["metadata"]["namespace"], benchmark["spec"]["recipe"]


def _trim_job(job: Json) -> Json:
    return {key: value for key, value in job.items() if key != "spec"}


def _trim_pod(pod: Json) -> Json:
    return pod | {"spec": {"nodeName": pod["spec"].get("nodeName")}}


def _trim_node(node: Json) -> Json:
    """Without what changes at each heartbeat."""
    metadata = {key: node["metadata"].get(key, {}) for key in ("name", "uid", "labels")}
    lasting = [
        taint["key"]
        for taint in node.get("spec", {}).get("taints", ())
        if taint["effect"] != "PreferNoSchedule"
        and not taint["key"].startswith("node.kubernetes.io/")
    ]
    status = {"capacity": node["status"].get("capacity", {})}
    return {"metadata": metadata, "spec": {"taints": lasting}, "status": status}


_TRIM = {"Job": _trim_job, "Pod": _trim_pod}


class Cache:
    def __init__(self, installation: Installation, queues: Mapping[str, Queue]) -> None:
        self._installation, self._queues = installation, queues
        self._table = GpuTable(installation.gpus)
        self._cluster: Cluster | None = None
        self._has_groups = False
        self._claim_readers: dict[Key, set[tuple[str, Key]]] = defaultdict(set)
        self._claims_read: dict[tuple[str, Key], set[Key]] = defaultdict(set)
        self.stores = {
            kind: Store(
                KINDS[kind],
                self._child_changed,
                _groups,
                _TRIM.get(kind, lambda obj: obj),
                only_metadata=kind == "ConfigMap",
            )
            for kind in _CHILDREN
        }
        self.stores |= {
            KIND: Store(KINDS[KIND], self._recipe_changed, _groups),
            BENCHMARK_KIND: Store(KINDS[BENCHMARK_KIND], self._benchmark_changed, _by_subject),
            _CLAIM: Store(KINDS[_CLAIM], self._claim_changed, _groups),
            "Node": Store(KINDS["Node"], self._cluster_changed, trim=_trim_node),
            "StorageClass": Store(KINDS["StorageClass"], self._cluster_changed),
        }
        self._recipes, self._benchmarks = self.stores[KIND], self.stores[BENCHMARK_KIND]

    def watches(self, kube: Kube) -> list[Watch]:
        """All but our two resources', which kopf runs. Claims are unfiltered, for shared ones."""
        namespaces: list[str | None] = [*self._installation.namespaces] or [None]
        return [
            Watch(
                kube,
                store,
                namespace,
                names.RECIPE if kind in _CHILDREN else None,
                partial(self._served, kind),
            )
            for kind, store in self.stores.items()
            if kind not in (KIND, BENCHMARK_KIND)
            for namespace in (namespaces if store.kind.namespaced else [None])
        ]

    def _enqueue(self, kind: str, key: Key) -> None:
        self._queues[kind].add(key)

    def _served(self, kind: str, is_served: bool) -> None:
        if kind == GROUP_KIND and is_served != self._has_groups:
            self._has_groups = is_served
            self._cluster_changed({})

    def _wake(self, key: Key, recipe: Json | None) -> None:
        """A recipe, the benchmarks that measure it, and the one that it is a variant of."""
        self._enqueue(KIND, key)
        for benchmark in self._benchmarks.keys_in(key):
            self._enqueue(BENCHMARK_KIND, benchmark)
        if recipe and (maker := label(recipe, names.BENCHMARK)):
            self._enqueue(BENCHMARK_KIND, (key[0], maker))

    def _recipe_changed(self, recipe: Json) -> None:
        self._wake(key_of(recipe), recipe)
        if lender := label(recipe, names.BORROWS):
            self._enqueue(KIND, (key_of(recipe)[0], lender))

    def _benchmark_changed(self, benchmark: Json) -> None:
        namespace = benchmark["metadata"]["namespace"]
        rivals = self._benchmarks.keys_in((namespace, benchmark["spec"]["recipe"]))
        for key in {key_of(benchmark), *rivals}:
            self._enqueue(BENCHMARK_KIND, key)

    def _child_changed(self, child: Json) -> None:
        namespace = child["metadata"]["namespace"]
        if recipe := label(child, names.RECIPE):
            key = namespace, recipe
            self._wake(key, self._recipes.get(key) if len(self._benchmarks) else None)
        elif benchmark := label(child, names.BENCHMARK):
            self._enqueue(BENCHMARK_KIND, (namespace, benchmark))

    def _claim_changed(self, claim: Json) -> None:
        self._child_changed(claim)
        for reader in list(self._claim_readers.get(key_of(claim), ())):
            self._enqueue(*reader)

    def _cluster_changed(self, _: Json) -> None:
        if self._cluster is not None:
            self._cluster = None
            for kind, queue in self._queues.items():
                for key in self.stores[kind].keys():  # noqa: SIM118
                    queue.add_unhurried(key)

    def forget(self, kind: str, key: Key) -> None:
        for claim in self._claims_read.pop((kind, key), ()):
            self._claim_readers[claim].discard((kind, key))
            if not self._claim_readers[claim]:
                del self._claim_readers[claim]

    def _survey(self) -> Cluster:
        if self._cluster is None:
            nodes, on_demand = self.stores["Node"].all(), self._installation.scale_from_zero
            classes = {name(found): found for found in self.stores["StorageClass"].all()}
            self._cluster = Inventory.of(self._table, nodes, on_demand), classes
        return self._cluster

    def labelled(self, kind: str, key: Key) -> dict[str, list[Json]]:
        group = (key[0], names.RECIPE if kind == KIND else names.BENCHMARK, key[1])
        return {child: self.stores[child].group(group) for child in (*_CHILDREN, _CLAIM, KIND)}

    def observe(self, resource: Json, cluster: Cluster | None = None) -> Observed:
        key = namespace, own = key_of(resource)
        inventory, classes = cluster or self._survey()

        def claim(wanted: str) -> Json | None:
            self._claim_readers[namespace, wanted].add((resource["kind"], key))
            self._claims_read[resource["kind"], key].add((namespace, wanted))
            return self.stores[_CLAIM].get((namespace, wanted))

        def revisions_on(wanted: str) -> list[Json]:
            group = (namespace, names.CLAIM, names.slug(wanted))
            return self.stores["ControllerRevision"].group(group)

        borrowing = filter(owner, self._recipes.group((namespace, names.BORROWS, own)))
        return Observed(
            resource=resource,
            inventory=inventory,
            classes=classes,
            labelled=self.labelled(resource["kind"], key),
            claim=claim,
            revisions_on=revisions_on,
            has_groups=self._has_groups,
            borrower=next((label(scratch, names.BENCHMARK) for scratch in borrowing), None),
        )

    def scene(self, own: Observed) -> Scene:
        benchmark = own.resource
        namespace, cluster = benchmark["metadata"]["namespace"], self._survey()

        @cache
        def recipe(wanted: str) -> Observed | None:
            found = self._recipes.get((namespace, wanted))
            return self.observe(found, cluster) if found and not is_leaving(found) else None

        rivals = self._benchmarks.group((namespace, benchmark["spec"]["recipe"]))
        return Scene(own, recipe, rivals, [])
