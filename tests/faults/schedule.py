"""One recipe in one namespace: what befalls it, and what must hold of it."""

import asyncio
import random
from contextlib import suppress

from cluster.api import MORE_KINDS
from faults.puppets import CLAIM, variables
from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, KIND
from modelrecipe.control.kube import MERGE_PATCH, ApiError, ConnectionFailure
from modelrecipe.plan.history import record_of
from modelrecipe.plan.observed import condition, is_leaving, label, name, owner, uid
from modelrecipe.plan.pods import is_ready

MODELS = ("test/first", "test/second")
STEPS = 7
CHILDREN = (
    "ConfigMap",
    "ControllerRevision",
    "Deployment",
    "Job",
    "Service",
    "PodDisruptionBudget",
)
OF_THE_ROUTER = ("ServiceAccount", "Role", "RoleBinding")
TAMPERING = (
    ("Deployment", {"spec": {"replicas": 0}}),
    ("Deployment", {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 7}}}}),
    ("Deployment", {"metadata": {"labels": {names.RECIPE: None}}}),
    ("Deployment", {"metadata": {"annotations": {names.APPLIED: None}}}),
    ("Service", {"spec": {"selector": {names.POOL: "nobody"}}}),
    ("Service", {"metadata": {"labels": {names.RECIPE: None}}}),
    ("Service", {"metadata": {"ownerReferences": None}}),
    ("ConfigMap", {"metadata": {"labels": {names.RECIPE: None}}}),
    ("ControllerRevision", {"metadata": {"annotations": {names.RECORD: "{ruined"}}}),
    ("ControllerRevision", {"metadata": {"labels": {names.RECIPE: None}}}),
)


class Schedule:
    def __init__(self, seed, kube, puppets):
        self.namespace, self._kube, self._puppets = f"s{seed}", kube, puppets
        self._dice = dice = random.Random(seed)
        self.spec = {
            "model": MODELS[0],
            "targets": [{"gpus": ["B200", "H200"]}],
            "env": {"EDITION": "0"},
            "cache": {"storageClassName": dice.choice(["standard", "shared"])},
            "replicas": 1,
        }
        self.exists = self.has_namespace = True
        self.lost_a_claim = self.lost_history = self.has_passed = False
        self.steps, self.violations, self.strangers, self._editions = [], [], {}, {}

    async def _surely(self, method, kind, *name, body=None):
        """Through restarts of the API server."""
        path = MORE_KINDS[kind].path(self.namespace, *name)
        content_type = MERGE_PATCH if method == "PATCH" else "application/json"
        while True:
            try:
                return await self._kube.call(method, path, body, content_type=content_type)
            except ApiError as refusal:
                if refusal.status in (404, 409, 422):
                    return None
            except ConnectionFailure:
                pass
            await asyncio.sleep(0.5)

    async def _ours(self, kind):
        listed = (await self._surely("GET", kind))["items"]
        return [o for o in listed if label(o, names.RECIPE) and name(o) not in self.strangers]

    async def _write(self, method, *name, **body):
        """Each generation's edition is on record before the operator can see it."""
        current = await self._surely("GET", KIND, "m")
        generation = current["metadata"]["generation"] + 1 if current else 1
        self._editions.setdefault(generation, set()).add(self.spec["env"]["EDITION"])
        await self._surely(method, KIND, *name, body=body)

    async def begin(self):
        await self._surely("POST", "Namespace", body={"metadata": {"name": self.namespace}})
        # One bears our label without being ours, and one has a name that we want.
        made = [("ConfigMap", "m-00000000", {names.RECIPE: "m"}, {})]
        if self._dice.random() < 0.2:
            made.append(("Service", "m-frontend", {}, {"spec": {"ports": [{"port": 1}]}}))
        for kind, own, labels, rest in made:
            await self._surely(
                "POST", kind, body={"metadata": {"name": own, "labels": labels}, **rest}
            )
            self.strangers[own] = kind, await self._surely("GET", kind, own)
        await self._create()

    async def _create(self):
        head = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "m"}}
        await self._write("POST", **head, spec=self.spec)
        self.exists, self.has_passed = True, False

    async def _edit(self, **changes):
        self.spec |= changes
        await self._write(
            "PATCH", "m", spec=self.spec | {"env": {"GARBAGE": None} | self.spec["env"]}
        )

    async def _step(self, action):
        dice, edition = self._dice, {"EDITION": str(len(self.steps) + 1)}
        edits = {
            "update": {"env": edition},
            "bad update": {"env": edition | {"GARBAGE": "1"}},
            "other model": {"model": dice.choice(MODELS), "env": edition},
            "scale": {"replicas": dice.randrange(3)},
            "suspend": {"suspend": not self.spec.get("suspend")},
            "router": {"frontend": {"router": dice.choice(["prefix", "prefix", "none"])}},
        }
        if action in edits:
            await self._edit(**edits[action])
        elif action in ("delete child", "edit child"):
            kind, patch = dice.choice(TAMPERING)
            if action == "delete child":
                kind = dice.choice([*CHILDREN, "Pod", "Pod", "RoleBinding", CLAIM])
            if children := await self._ours(kind):
                self.lost_a_claim |= kind == CLAIM
                self.lost_history |= kind == "ControllerRevision"
                child = name(dice.choice(children))
                body = patch if action == "edit child" else {"propagationPolicy": "Background"}
                await self._surely(
                    "PATCH" if action == "edit child" else "DELETE", kind, child, body=body
                )
                action += f" {kind} {child} {body if action == 'edit child' else ''}"
        elif action == "delete recipe":
            self.exists = False
            await self._surely("DELETE", KIND, "m")
        else:
            self.exists = self.has_namespace = False
            await self._surely("DELETE", "Namespace", self.namespace)
        self.steps.append(action)

    async def play(self, seconds):
        weights = {
            "update": 3,
            "bad update": 2,
            "other model": 2,
            "scale": 2,
            "suspend": 1,
            "router": 2,
        }
        weights |= {"delete child": 6, "edit child": 4, "delete recipe": 1, "delete namespace": 0.2}
        for _ in range(STEPS):
            await asyncio.sleep(self._dice.random() * 2 * seconds / STEPS)
            if self.exists:
                await self._step(self._dice.choices(list(weights), list(weights.values()))[0])
            elif self.has_namespace and self._dice.random() < 0.6:
                await self._create()
                self.steps.append("create")

    async def relent(self):
        """What only a person can mend: a stranger's name, and pods that hold a deleted claim."""
        if not self.has_namespace:
            return
        for own, (kind, made) in self.strangers.items():
            if await self._surely("GET", kind, own) != made:
                self.violations.append(f"the foreign {kind} {own} was touched")
        if self.strangers.pop("m-frontend", None):
            await self._surely("DELETE", "Service", "m-frontend")

    async def check_write(self, method, plural, own, rest, body):
        if own in self.strangers or (plural == "modelrecipes" and rest != ["status"]):
            self.violations.append(f"{method} of the foreign {plural} {own}")
        if (method, plural) == ("DELETE", "persistentvolumeclaims"):
            self.violations.append("the operator deleted a cache")
        if (method, plural) == ("DELETE", "controllerrevisions") and not self.lost_history:
            with suppress(ApiError, *ConnectionFailure):
                stored = await self._kube.items("ControllerRevision", self.namespace)
                recipe = await self._kube.find(KIND, self.namespace, "m")
                live = [obj for obj in stored if recipe and owner(obj) == uid(recipe)]
                passed = {name(obj): record_of(obj).passed for obj in live}
                if own in passed and passed[own] == max(passed.values()) > 0:
                    self.violations.append(f"the last good revision {own} was deleted")
        if rest == ["status"] and condition({"status": (status := body[-1]["value"])}, "Ready"):
            editions = self._editions.get(status["observedGeneration"], ())
            if not any(
                (self.namespace, status["revision"], e) in self._puppets.served for e in editions
            ):
                self.violations.append(f"an untrue Ready: {status}")

    async def unsettled(self):
        """What has not converged yet."""
        if not self.has_namespace:
            return (
                await self._surely("GET", "Namespace", self.namespace) and "the namespace is left"
            )
        recipe = await self._surely("GET", KIND, "m")
        children = [o for kind in (*CHILDREN, *OF_THE_ROUTER) for o in await self._ours(kind)]
        pods = await self._ours("Pod")
        if any(map(is_leaving, await self._ours(CLAIM))):  # status asks a person for this
            for pod in pods:
                await self._surely("DELETE", "Pod", name(pod))
            return "a claim is being deleted"
        if orphans := [name(o) for o in children if not recipe or owner(o) != uid(recipe)]:
            return f"orphans: {orphans}"
        if not self.exists:
            return pods and "pods are left"
        return await self._wrong_with(recipe, children, pods)

    async def _wrong_with(self, recipe, children, pods):
        status, spec = recipe["status"], self.spec
        replicas = 0 if spec.get("suspend") else spec["replicas"]
        workers = [pod for pod in pods if label(pod, names.POOL) == names.WORKER_POOL]
        is_bad = "GARBAGE" in spec["env"]
        stored = await self._ours("ControllerRevision")
        good = "RolledBack" if any(record_of(obj).passed for obj in stored) else "Failed"
        phases = {good if is_bad else "Ready"} if replicas else {"Suspended", *([good] * is_bad)}
        if (
            status["observedGeneration"] != recipe["metadata"]["generation"]
            or status["phase"] not in phases
        ):
            return f"expected {phases}: {status.get('phase')} {status.get('conditions', [])[2:3]}"
        if status["phase"] == "Failed":
            return None
        if (
            condition(recipe, "Reconciling")
            or not len(workers) == sum(map(is_ready, workers)) == replicas
        ):
            return f"{len(workers)} pods for {replicas} replicas: {status['conditions'][2]}"
        editions = {variables(pod["spec"]["containers"][0])["EDITION"] for pod in workers}
        if not is_bad and editions - {spec["env"]["EDITION"]}:
            return f"the editions {editions} run"
        is_routed = spec.get("frontend", {}).get("router") == "prefix"
        if not is_routed and any(
            label(child, names.POOL) == names.ROUTER_POOL for child in children
        ):
            return "the router is left"
        service = await self._surely("GET", "Service", "m-frontend")
        pool = names.ROUTER_POOL if is_routed else names.WORKER_POOL
        if replicas and (service or {"spec": {}})["spec"].get("selector") != names.labels(
            "m", pool
        ):
            return f"the Service is wrong: {service}"
        return None

    def verdict(self):
        if self.namespace in self._puppets.without_weights and not self.lost_a_claim:
            return [*self.violations, "a worker started without verified weights"]
        return self.violations
