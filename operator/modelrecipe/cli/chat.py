"""`modelrecipe chat`."""

import base64
import json
import sys

import aiohttp

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.cli.cluster import Cluster
from modelrecipe.cli.output import Fault, harmless, say
from modelrecipe.control.threads import in_thread
from modelrecipe.plan.observed import condition
from modelrecipe.plan.pods import is_ready
from modelrecipe.render.launch import API_KEY_VARIABLE


async def _authorization(cluster: Cluster, pod: Json) -> dict[str, str]:
    """The key that this pod was started with, which the spec may since have changed."""
    variables = pod["spec"]["containers"][0]["env"]
    for wanted in (
        v["valueFrom"]["secretKeyRef"] for v in variables if v["name"] == API_KEY_VARIABLE
    ):
        secret = await cluster.kube.find("Secret", cluster.namespace, wanted["name"]) or {}
        key = base64.b64decode(secret.get("data", {}).get(wanted["key"], "")).decode().strip()
        return {"Authorization": f"Bearer {key}"}
    return {}


async def _stream(reply: aiohttp.ClientResponse) -> str:
    if reply.status != 200:
        raise Fault(f"The model answered {reply.status}: {(await reply.text())[:500]}")
    answer = ""
    async for line in reply.content:
        if not line.startswith(b"data:") or line[5:].strip() == b"[DONE]":
            continue
        chunk = json.loads(line[5:])
        if "error" in chunk:
            raise Fault(f"The model failed: {chunk['error']}")
        for delta in (choice.get("delta", {}) for choice in chunk.get("choices", ())):
            thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
            print(harmless(thought), end="", file=sys.stderr, flush=True)
            print(harmless(delta.get("content") or ""), end="", flush=True)
            answer += delta.get("content") or ""
    print()
    return answer


async def _turn(cluster: Cluster, recipe: str, request: Json) -> str:
    resource = await cluster.recipe(recipe)
    pod = next(filter(is_ready, await cluster.pods(recipe, names.WORKER_POOL)), None)
    if pod is None or not resource["status"].get("servedNames"):
        why = (condition(resource, "Ready", "False") or {}).get("message", "")
        raise Fault(f"{recipe} has no ready pod. {why}")
    port = next(
        p["containerPort"] for p in pod["spec"]["containers"][0]["ports"] if p["name"] == "http"
    )
    body = {"model": resource["status"]["servedNames"][0], "stream": True} | request
    headers = await _authorization(cluster, pod)
    async with (
        cluster.reach(pod, port) as http,
        http.post("/v1/chat/completions", json=body, headers=headers) as reply,
    ):
        return await _stream(reply)


async def run(cluster: Cluster, recipe: str, message: str | None, options: Json) -> None:
    options = {key: value for key, value in options.items() if value is not None}
    if message is not None:
        content = sys.stdin.read() if message == "-" else message
        await _turn(cluster, recipe, options | {"messages": [{"role": "user", "content": content}]})
        return
    await cluster.recipe(recipe)
    say(f"Talking to {recipe}. Ctrl-D ends.")
    messages: list[Json] = []
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := await in_thread(sys.stdin.buffer.raw.readline)):  # type: ignore[union-attr]
            return
        if content := line.decode(errors="replace").strip():
            messages.append({"role": "user", "content": content})
            answer = await _turn(cluster, recipe, options | {"messages": messages})
            messages.append({"role": "assistant", "content": answer})
