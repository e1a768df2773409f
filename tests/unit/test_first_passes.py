"""What a new recipe's passes write, and when the first status comes."""

from dataclasses import replace
from itertools import count

import pytest

from modelrecipe.api.base import BENCHMARK_KIND, KIND
from modelrecipe.api.installation import Installation
from modelrecipe.control.cache import Cache
from modelrecipe.control.queue import Queue
from modelrecipe.hub.facts import Ref
from modelrecipe.plan.observed import Refusal, timestamp
from modelrecipe.plan.reconcile import plan
from standin import models
from unit.support import resource

INSTALLATION = Installation.model_validate({"cacheDefaults": {"storageClassName": "shared"}})
ANSWERS = {Ref("org/model", "main"): models.facts()}


class Passes:
    def __init__(self):
        self._cache = Cache(INSTALLATION, {KIND: Queue(), BENCHMARK_KIND: Queue()})
        self._versions = count(1)
        self._store({"kind": "StorageClass", "metadata": {"name": "shared"}, "provisioner": "nfs"})
        recipe = resource(model="org/model", targets=[{"gpus": ["B200"]}])
        self._store(recipe | {"metadata": {"name": "m", "namespace": "n", "generation": 1}})

    def _store(self, obj):
        version = str(next(self._versions))
        given = {"uid": version, "resourceVersion": version, "creationTimestamp": timestamp(0)}
        stored = {"status": {}} | obj | {"metadata": given | obj["metadata"]}
        self._cache.stores[obj["kind"]].put(stored)

    def next(self, answers=ANSWERS, refusal=None):
        """The kinds that it writes, and the phase that it leaves."""
        recipe = self._cache.stores[KIND].get(("n", "m"))
        observed = replace(self._cache.observe(recipe), answers=answers, refusal=refusal)
        planned = plan(observed, INSTALLATION, 0)
        for write in (write for write in planned.writes if write.body["kind"] != "Event"):
            self._store(write.body)
        self._store(recipe | {"status": planned.status.data()})
        return [write.body["kind"] for write in planned.writes], planned.status.phase


@pytest.mark.parametrize("awaits_the_hub", [False, True])
def test_children_come_before_the_first_report(awaits_the_hub):
    passes, before = Passes(), "Checking" if awaits_the_hub else None
    if awaits_the_hub:
        assert passes.next(answers={}) == ([], "Checking")
    assert passes.next() == (["ControllerRevision", "PersistentVolumeClaim"], before)
    assert passes.next() == (["Job"], before)
    assert passes.next() == (["Event"], "Downloading")
    assert passes.next() == ([], "Downloading")


def test_a_refused_first_child_is_reported_at_once():
    refusal = Refusal("PersistentVolumeClaim", "m-cache", 403, "exceeded quota")
    assert Passes().next(refusal=refusal)[1] == "Placing"
