"""`modelrecipe cache`."""

import asyncio
import uuid
from contextlib import suppress

from pydantic import ValidationError

from modelrecipe.api import names
from modelrecipe.api.base import KIND, Json, readable
from modelrecipe.api.installation import Installation
from modelrecipe.cli.cluster import Cluster
from modelrecipe.cli.output import Fault, print_json, print_table, say
from modelrecipe.control.kube import KINDS
from modelrecipe.hub import layout
from modelrecipe.plan import pods
from modelrecipe.plan.claims import is_shareable
from modelrecipe.plan.observed import label, name, uid
from modelrecipe.plan.weights import directories
from modelrecipe.pods.order import Holding, Order
from modelrecipe.render import jobs
from modelrecipe.render.revision import Revision

SURVEY_SECONDS = 300

_CLAIM = "PersistentVolumeClaim"


async def _revisions(cluster: Cluster) -> list[tuple[str, Revision]]:
    stored = await cluster.kube.items(
        "ControllerRevision", cluster.namespace, labelSelector=names.RECIPE
    )
    return [(label(s, names.RECIPE) or "", Revision.unpack(s)) for s in stored]


def _text(value: object) -> str:
    return " ".join(value) if isinstance(value, list) else str(value or "")


def _show(rows: list[Json], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table([{key: _text(value) for key, value in row.items()} for row in rows])
    else:
        say("Nothing is cached.")


async def _claims(cluster: Cluster) -> list[tuple[Json, Json]]:
    """Each cache claim with its row."""
    kube, namespace = cluster.kube, cluster.namespace
    revisions, recipes = await _revisions(cluster), await kube.items(KIND, namespace)
    volumes = (
        v for pod in await kube.items("Pod", namespace) for v in pod["spec"].get("volumes", ())
    )
    mounted = {volume.get("persistentVolumeClaim", {}).get("claimName") for volume in volumes}
    found = []
    for claim in await kube.items(_CLAIM, namespace):
        own, maker = name(claim), label(claim, names.RECIPE)
        users = {recipe for recipe, r in revisions if own in (r.claim, *r.volumes)}
        users |= {name(r) for r in recipes if name(r) == maker or own in str(r["spec"])}
        parts = {part for _, r in revisions if r.claim == own for part in r.parts}
        if maker or parts:
            row = {
                "claim": own,
                "size": claim["spec"]["resources"]["requests"]["storage"],
                "state": "in use" if users or own in mounted else "recipe gone",
                "recipes": sorted(users),
                "weights": sorted({f"{part.repo}@{part.commit[:8]}" for part in parts}),
            }
            found.append((claim, row))
    return found


async def list_claims(cluster: Cluster, prune: bool, as_json: bool) -> None:
    claims = await _claims(cluster)
    for claim, row in claims:
        if prune and row["state"] == "recipe gone":
            path = KINDS[_CLAIM].path(cluster.namespace, name(claim))
            await cluster.kube.call("DELETE", path, {"preconditions": {"uid": uid(claim)}})
            row["state"] = "deleted"
    _show([row for _, row in claims], as_json)


async def _run(cluster: Cluster, job: Json) -> str:
    """The Job's log."""
    kube, namespace = cluster.kube, cluster.namespace
    await kube.call("POST", KINDS["Job"].path(namespace), job)
    selector = f"batch.kubernetes.io/job-name={name(job)}"
    try:
        async with asyncio.timeout(SURVEY_SECONDS):
            while True:
                for pod in await kube.items("Pod", namespace, labelSelector=selector):
                    if pod["status"].get("phase") == "Succeeded":
                        return await kube.log(namespace, name(pod), names.DOWNLOAD_POOL, 10_000)
                    if found := pods.trouble(pod, []):
                        raise Fault(f"{found.reason}: {found.message}")
                await asyncio.sleep(0.5)
    except TimeoutError:
        raise Fault(f"The Job {name(job)} did not finish in {SURVEY_SECONDS} s.") from None
    finally:
        path = KINDS["Job"].path(namespace, name(job))
        await kube.call("DELETE", path, {"propagationPolicy": "Background"})


async def survey(
    cluster: Cluster, wanted: str, prune: bool, image: str | None, as_json: bool
) -> None:
    """Looks at the volume itself, with a short Job."""
    claim = await cluster.kube.find(_CLAIM, cluster.namespace, wanted)
    if claim is None or claim["status"].get("phase") != "Bound":
        raise Fault(f"There is no bound claim {wanted} in the namespace {cluster.namespace}.")
    using = [
        (recipe, r) for recipe, r in await _revisions(cluster) if wanted in (r.claim, *r.volumes)
    ]
    if prune and any(wanted in revision.volumes for _, revision in using):
        raise Fault(f"A recipe reads {wanted} by a pvc:// path, so what it needs is not known.")
    earlier = await cluster.kube.items("Job", cluster.namespace, labelSelector=names.WEIGHTS)
    images = (job["spec"]["template"]["spec"]["containers"][0]["image"] for job in earlier)
    job = jobs.survey_job(
        f"modelrecipe-cache-{uuid.uuid4().hex[:8]}",
        wanted,
        not is_shareable(claim),
        image or next(images, Installation().image),
        Order(keep=directories(r for _, r in using) if prune else None, survey=True),
        using[0][1] if using else None,
    )
    rows: list[Json] = []
    for line in (await _run(cluster, job)).splitlines():
        with suppress(ValidationError):
            holding = Holding.model_validate_json(line)
            repo, commit = holding.directory.removeprefix(f"{layout.WEIGHTS}/").split("/")
            users = {recipe for recipe, r in using if holding.directory in directories([r])}
            rows.append(
                {
                    "model": repo.replace("--", "/"),
                    "commit": commit,
                    "size": holding.size if as_json else readable(holding.size),
                    "state": ("in use" if users else "unused") if holding.complete else "partial",
                    "recipes": sorted(users),
                }
            )
    _show(rows, as_json)
