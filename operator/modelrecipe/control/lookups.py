"""Asks the Hub in the background, once for all recipes that want the same answer."""

import asyncio
import base64
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from modelrecipe.api.base import Json
from modelrecipe.api.reasons import Reason
from modelrecipe.control import metrics
from modelrecipe.control.kube import ApiError, ConnectionFailure, Kube
from modelrecipe.control.store import Key, key_of
from modelrecipe.control.threads import in_thread
from modelrecipe.hub import client
from modelrecipe.hub.facts import DEFAULT_REVISION, Answer, Facts, Problem, Ref

BRANCH_SECONDS = 60
FIRST_RETRY = 2
LONGEST_RETRY = 300
CONCURRENT = 16
REMEMBERED = 4096

# Namespace, name and key of the token's Secret. What a token may see is never shown without it.
Credential = tuple[str | None, str, str] | None


def _credential(resource: Json) -> Credential:
    secret = resource["spec"].get("tokenSecret")
    return (key_of(resource)[0], secret["name"], secret["key"]) if secret else None


@dataclass
class _Slot:
    answer: Answer | None = None
    expires: float = 0
    failures: int = 0
    occasions: dict[Key, object] = field(default_factory=dict)
    waiters: set[Key] = field(default_factory=set)
    task: "asyncio.Task[None] | None" = None


class Lookups:
    def __init__(self, kube: Kube, endpoint: str | None, enqueue: Callable[[Key], None]) -> None:
        self._kube, self._endpoint, self._enqueue = kube, endpoint, enqueue
        self._slots: OrderedDict[tuple[Credential, Ref], _Slot] = OrderedDict()
        self._turn = asyncio.Semaphore(CONCURRENT)

    def known(self, resource: Json) -> dict[Ref, Answer]:
        """Fresh facts of the spec's own model, which spare most new recipes a second plan."""
        spec = resource["spec"]
        ref = Ref(spec.get("model", ""), spec.get("revision", DEFAULT_REVISION))
        slot = self._slots.get((_credential(resource), ref))
        is_fresh = slot and asyncio.get_running_loop().time() < slot.expires
        return {ref: slot.answer} if slot and is_fresh and isinstance(slot.answer, Facts) else {}

    def answers(
        self, resource: Json, refs: Iterable[Ref], occasion: object
    ) -> tuple[dict[Ref, Answer], float | None]:
        """What is known now, and the seconds until a problem is due to be asked about again.

        A new `occasion` (an edit, a retry) is due at once.
        """
        key, now = key_of(resource), asyncio.get_running_loop().time()
        credential = _credential(resource)
        known, delays = {}, []
        for ref in refs:
            slot = self._slot(credential, ref)
            is_problem = isinstance(slot.answer, Problem)
            if is_problem and slot.occasions.get(key, occasion) != occasion:
                slot.expires, slot.failures = 0, 0
            slot.occasions[key] = occasion
            if now >= slot.expires:
                slot.waiters.add(key)
                slot.task = slot.task or asyncio.create_task(self._refresh(slot, credential, ref))
            elif is_problem:
                delays.append(slot.expires - now)
            if slot.answer and (is_problem or now < slot.expires):
                known[ref] = slot.answer
        return known, min(delays, default=None)

    def _slot(self, credential: Credential, ref: Ref) -> _Slot:
        slot = self._slots.setdefault((credential, ref), _Slot())
        self._slots.move_to_end((credential, ref))
        if len(self._slots) > REMEMBERED:
            self._slots.popitem(last=False)
        return slot

    async def _refresh(self, slot: _Slot, credential: Credential, ref: Ref) -> None:
        try:
            slot.answer = answer = await self._ask(credential, ref)
            now = asyncio.get_running_loop().time()
            if isinstance(answer, Facts):
                slot.expires, slot.failures = now + BRANCH_SECONDS, 0
                pinned = self._slot(credential, Ref(ref.repo, answer.commit))
                pinned.answer, pinned.expires = answer, float("inf")
            else:
                slot.expires = now + min(FIRST_RETRY * 2**slot.failures, LONGEST_RETRY)
                slot.failures = min(10, slot.failures + 1)
        finally:
            slot.task = None
            while slot.waiters:
                self._enqueue(slot.waiters.pop())

    async def _ask(self, credential: Credential, ref: Ref) -> Answer:
        token = await self._token(*credential) if credential else False
        if isinstance(token, Problem):
            return token
        async with self._turn:
            metrics.HUB_LOOKUPS.inc()
            try:
                return await in_thread(client.look_up, ref, self._endpoint, token)
            except Exception as failure:
                return client.explain(failure, ref)

    async def _token(self, namespace: str | None, name: str, key: str) -> str | Problem:
        try:
            secret, state = await self._kube.find("Secret", namespace, name), "does not exist"
        except (ApiError, *ConnectionFailure):
            secret, state = None, "cannot be read"
        if secret is None:
            fix = "Create it, or correct tokenSecret.name"
            return Problem(Reason.TOKEN_SECRET_MISSING, f"the Secret {name} {state}", fix)
        token = base64.b64decode(secret.get("data", {}).get(key, "")).decode("latin-1").strip()
        if not (token and token.isascii() and token.isprintable()):
            fix = "Add it, or correct tokenSecret.key"
            return Problem(
                Reason.TOKEN_KEY_MISSING, f"the Secret {name} has no token in {key}", fix
            )
        return token
