"""kopf's part: the watch on our two resources. Its handler only stores each event."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any

import kopf
from kopf._core.engines.peering import Identity

from modelrecipe.api.base import GROUP, VERSION
from modelrecipe.control.kube import (
    REQUEST_SECONDS,
    WATCH_SECONDS,
    Kube,
)
from modelrecipe.control.store import PAGE, Store, Watch

SWEEP_SECONDS = 600

_TOKEN_LIFE = timedelta(minutes=5)


async def list_resources(kube: Kube, stores: list[Store], namespaces: list[str]) -> None:
    for store, namespace in product(stores, namespaces or [""]):
        await Watch(kube, store, namespace or None, None).sync()


async def sweep_resources(kube: Kube, stores: list[Store], namespaces: list[str]) -> None:
    """kopf does not report a resource that was deleted while its watch was down."""
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        await list_resources(kube, stores, namespaces)


async def watch_resources(
    kube: Kube, stores: list[Store], namespaces: list[str], work: "asyncio.Task[Any]"
) -> None:
    """Runs until `work` ends, or a signal cancels it."""
    stop = asyncio.Event()
    work.add_done_callback(lambda _: stop.set())
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.chunk_size = PAGE
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_SECONDS + REQUEST_SECONDS
    settings.watching.connect_timeout = REQUEST_SECONDS

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        own = kube.settings
        scheme, _space, token = (await kube.authorization() or "").partition(" ")
        return kopf.ConnectionInfo(
            server=own.host,
            ca_path=own.ssl_ca_cert,
            insecure=not own.verify_ssl,
            certificate_path=own.cert_file,
            private_key_path=own.key_file,
            proxy_url=own.proxy,
            scheme=scheme or None,
            token=token or None,
            expiration=datetime.now(UTC) + _TOKEN_LIFE if token else None,
        )

    by_plural = {store.kind.plural: store for store in stores}

    async def remember(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        store = by_plural[resource.plural]
        if event["type"] == "DELETED":
            store.remove(dict(event["object"]))
        else:
            store.put(dict(event["object"]))

    for plural in by_plural:
        kopf.on.event(GROUP, VERSION, plural, registry=registry, id=plural)(remember)

    @kopf.on.cleanup(registry=registry)
    async def end_work(**_: Any) -> None:
        work.cancel()

    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,
        # Or kopf looks the user up, whom a container may not know.
        identity=Identity("modelrecipe"),
        clusterwide=not namespaces,
        namespaces=namespaces,
        stop_flag=stop,
    )
