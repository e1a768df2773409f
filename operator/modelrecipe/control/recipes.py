"""kopf's part: the watch on recipes. Its handler stores each event and writes nothing."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import kopf
from kopf._core.engines.peering import Identity

from modelrecipe.api.base import GROUP, PLURAL, VERSION
from modelrecipe.control.kube import (
    REQUEST_SECONDS,
    WATCH_SECONDS,
    ApiError,
    ConnectionFailure,
    Kube,
)
from modelrecipe.control.store import PAGE, Store, Watch

SWEEP_SECONDS = 600

_TOKEN_LIFE = timedelta(minutes=5)


async def sweep_recipes(kube: Kube, store: Store, namespaces: list[str]) -> None:
    """kopf does not report a recipe that was deleted while its watch was down."""
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        for namespace in namespaces or [""]:
            with suppress(ApiError, *ConnectionFailure):
                await Watch(kube, store, namespace or None, None).relist()


async def watch_recipes(
    kube: Kube, store: Store, namespaces: list[str], work: "asyncio.Task[Any]"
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

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def remember(event: kopf.RawEvent, **_: Any) -> None:
        if event["type"] == "DELETED":
            store.remove(dict(event["object"]))
        else:
            store.put(dict(event["object"]))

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
