"""The only module that talks to the API server. Objects are plain data."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
from kubernetes.aio import client, config
from pydantic_core import from_json, to_json

from modelrecipe.api.base import (
    API_VERSION,
    BENCHMARK_KIND,
    BENCHMARK_PLURAL,
    GROUP_API_VERSION,
    GROUP_KIND,
    KIND,
    PLURAL,
    Json,
)

FIELD_MANAGER = "modelrecipe"
REQUEST_SECONDS = 30
# The server ends each watch after a minute, so a longer silence is a dead connection.
WATCH_SECONDS = 60
SILENCE_SECONDS = 90

APPLY = "application/apply-patch+yaml"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

ConnectionFailure = (aiohttp.ClientError, TimeoutError)


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    optional: bool = False
    """A cluster may lack its CRD."""

    def path(self, namespace: str | None = None, *rest: str) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = ["namespaces", namespace] if namespace and self.namespaced else []
        return "/".join([root, self.api_version, *scope, self.plural, *rest])


KINDS = {
    kind.name: kind
    for kind in (
        Kind(API_VERSION, KIND, PLURAL),
        Kind(API_VERSION, BENCHMARK_KIND, BENCHMARK_PLURAL),
        Kind(GROUP_API_VERSION, GROUP_KIND, "leaderworkersets", optional=True),
        Kind("v1", "ConfigMap", "configmaps"),
        Kind("v1", "Event", "events"),
        Kind("v1", "Node", "nodes", namespaced=False),
        Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
        Kind("v1", "Pod", "pods"),
        Kind("v1", "Secret", "secrets"),
        Kind("v1", "Service", "services"),
        Kind("v1", "ServiceAccount", "serviceaccounts"),
        Kind("apps/v1", "ControllerRevision", "controllerrevisions"),
        Kind("apps/v1", "Deployment", "deployments"),
        Kind("batch/v1", "Job", "jobs"),
        Kind("coordination.k8s.io/v1", "Lease", "leases"),
        Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
        Kind("rbac.authorization.k8s.io/v1", "Role", "roles"),
        Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
        Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False),
    )
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


class Kube:
    def __init__(self, settings: client.Configuration, session: aiohttp.ClientSession) -> None:
        self.settings, self._session = settings, session

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, query: Json, timeout: aiohttp.ClientTimeout, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        options |= await self._route(path, query, options.pop("headers", {}))
        async with self._session.request(method, timeout=timeout, **options) as response:
            if response.status >= 400:
                is_json = response.content_type == "application/json"
                text = (await response.json()).get("message") if is_json else await response.text()
                raise ApiError(response.status, str(text)[:800])
            yield response

    async def _route(self, path: str, query: Json, headers: dict[str, str]) -> Json:
        authorization = await self.authorization()
        return {
            "url": self.settings.host + path,
            "params": {key: str(value) for key, value in query.items() if value is not None},
            "headers": headers | ({"Authorization": authorization} if authorization else {}),
            "proxy": self.settings.proxy,
            "server_hostname": self.settings.tls_server_name,
        }

    async def forward(self, namespace: str, pod: str, port: int) -> aiohttp.ClientWebSocketResponse:
        route = await self._route(
            KINDS["Pod"].path(namespace, pod, "portforward"), {"ports": port}, {}
        )
        return await self._session.ws_connect(protocols=["v4.channel.k8s.io"], **route)

    async def authorization(self) -> str | None:
        """Read anew each time, since tokens rotate."""
        value: str | None = (
            (await self.settings.auth_settings()).get("BearerToken", {}).get("value")
        )
        return value

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = "application/json",
        accept: str = "*/*",
        seconds: float = REQUEST_SECONDS,
        **query: Any,
    ) -> bytes:
        options: Json = {"headers": {"Content-Type": content_type, "Accept": accept}}
        options |= {} if body is None else {"data": to_json(body)}
        async with self._open(
            method, path, query, aiohttp.ClientTimeout(seconds), **options
        ) as reply:
            return await reply.read()

    async def call(self, method: str, path: str, body: Any = None, **options: Any) -> Json:
        answer: Json = from_json(await self.send(method, path, body, **options))
        return answer

    async def find(self, kind: str, namespace: str | None, name: str) -> Json | None:
        try:
            return await self.call("GET", KINDS[kind].path(namespace, name))
        except ApiError as refusal:
            if refusal.status == 404:
                return None
            raise

    async def items(self, kind: str, namespace: str | None, **query: Any) -> list[Json]:
        listed: list[Json] = (await self.call("GET", KINDS[kind].path(namespace), **query))["items"]
        return listed

    async def pages(
        self, kind: str | Kind, namespace: str | None, **query: Any
    ) -> AsyncIterator[Json]:
        path = (KINDS[kind] if isinstance(kind, str) else kind).path(namespace)
        while True:
            yield (page := await self.call("GET", path, **query))
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    async def log(self, namespace: str, pod: str, container: str, lines: int) -> str:
        """The last lines, or nothing where the node does not answer."""
        path = KINDS["Pod"].path(namespace, pod, "log")
        try:
            text = await self.send(
                "GET", path, seconds=5, container=container, tailLines=lines, limitBytes=2**20
            )
        except (ApiError, *ConnectionFailure):
            return ""
        return text.decode(errors="replace")

    async def watch(self, path: str, accept: str = "*/*", **query: Any) -> AsyncIterator[Json]:
        query |= {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_SECONDS}
        timeout = aiohttp.ClientTimeout(connect=REQUEST_SECONDS, sock_read=SILENCE_SECONDS)
        async with self._open(
            "GET", path, query, timeout, read_bufsize=4 * 2**20, headers={"Accept": accept}
        ) as response:
            async for line in response.content:
                yield from_json(line)


@asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Kube]:
    """By the kubeconfig if there is one, else as the pod's service account."""
    settings = client.Configuration()
    try:
        await config.load_kube_config(kubeconfig, context, client_configuration=settings)
    except config.ConfigException as absent:
        try:
            config.load_incluster_config(client_configuration=settings)
        except config.ConfigException:
            raise ApiError(0, f"no cluster to talk to: {absent}") from None
    trust = client.rest.RESTClientObject(settings).ssl_context
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust, limit=0)) as session:
        yield Kube(settings, session)
