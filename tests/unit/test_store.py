"""The watch cache under late replies and missed events, and the comparison of children."""

import asyncio
from types import SimpleNamespace

from modelrecipe.control.kube import KINDS
from modelrecipe.control.queue import Queue
from modelrecipe.control.store import Store
from modelrecipe.control.writer import Writer
from modelrecipe.plan.draft import Write, covers


def pod(version, name="p", uid="u", **fields):
    metadata = {"name": name, "namespace": "n", "uid": uid, "resourceVersion": str(version)}
    return {"metadata": metadata, **fields}


def test_an_older_version_never_replaces_a_newer_or_revives_a_deleted_one():
    changes = []
    store = Store(KINDS["Pod"], changes.append)
    store.put(pod(5, spec="new"))
    store.put(pod(4, spec="old"))
    store.put(pod(6, spec="new"))
    assert [change["spec"] for change in changes] == ["new"]
    store.remove(pod(8))
    store.put(pod(7))
    assert len(store) == 0
    store.put(pod(9, uid="other"))
    store.remove(pod(8))
    assert len(store) == 1


def test_a_relist_drops_what_vanished_but_not_what_was_written_meanwhile():
    store = Store(KINDS["Pod"], lambda _: None, groups=lambda _: ["all"])
    for version, name in enumerate(["listed", "vanished", "written"], 1):
        store.put(pod(version, name, name))
    store.drop_unlisted(None, {("n", "listed")}, 2)
    assert [found["metadata"]["name"] for found in store.group("all")] == ["listed", "written"]


def test_an_object_that_goes_during_its_deletion_leaves_the_cache():
    async def call(*_, **__):
        return {"metadata": {"name": "p", "uid": "u", "deletionTimestamp": "2027-01-01T00:00:00Z"}}

    store = Store(KINDS["Pod"], lambda _: None)
    store.put(pod(1))
    writer = Writer(
        SimpleNamespace(call=call), SimpleNamespace(stores={"Pod": store}), lambda: True
    )
    asyncio.run(writer.write(Write("delete", store.get(("n", "p")))))
    assert len(store) == 0


def test_covers_allows_for_the_api_servers_rewriting_and_nothing_more():
    live = {"memory": "1Gi", "cpu": "500m", "env": [{"name": "B"}, {"name": "A"}], "extra": 1}
    assert covers(live, {"memory": "1024Mi", "cpu": "0.5", "env": [{"name": "A", "value": ""}]})
    assert not covers(live, {"memory": "2Gi"})
    assert not covers({"args": ["a", "b"]}, {"args": ["b", "a"]})
    assert not covers({"replicas": 1}, {"replicas": 0})


def test_a_single_change_overtakes_a_thousand_timers():
    async def order():
        queue, seen = Queue(), []

        async def reconcile(key):
            seen.append(key)

        for number in range(1000):
            queue.add_unhurried(("ns", str(number)))
        workers = [asyncio.create_task(queue.work(reconcile)) for _ in range(16)]
        queue.add(("ns", "edited"))
        while len(queue):
            await asyncio.sleep(0)
        for worker in workers:
            worker.cancel()
        return seen

    seen = asyncio.run(order())
    assert seen.index(("ns", "edited")) < 3 and len(set(seen)) == 1001
