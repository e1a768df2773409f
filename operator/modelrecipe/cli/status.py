"""`modelrecipe status`."""

import asyncio
import time
from dataclasses import asdict

import aiohttp
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from modelrecipe.api import names
from modelrecipe.api.base import Json, readable
from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.api.status import Status
from modelrecipe.cli.cluster import Cluster
from modelrecipe.cli.output import Fault, harmless, print_json
from modelrecipe.control.kube import ConnectionFailure
from modelrecipe.engines import ENGINES
from modelrecipe.engines.figures import Figures, figures
from modelrecipe.plan import pods
from modelrecipe.plan.observed import condition, name
from modelrecipe.plan.weights import latest_progress

SAMPLE_SECONDS = 1

_MARKS = {"True": ("ok", "green"), "False": ("no", "yellow"), "Unknown": ("?", "dim")}
_STAGES = ("Checked", "Downloaded", "Ready", "PreferredTarget")


async def _metrics(cluster: Cluster, pod: Json) -> str:
    async with (
        cluster.reach(pod, ENGINE_PORT) as http,
        http.get("/metrics", timeout=aiohttp.ClientTimeout(5), raise_for_status=True) as reply,
    ):
        return await reply.text()


async def _live(cluster: Cluster, recipe: str, engine: str) -> Json | None:
    ready = [pod for pod in await cluster.pods(recipe, names.WORKER_POOL) if pods.is_ready(pod)]

    async def sample() -> tuple[float, Figures]:
        pages = await asyncio.gather(*(_metrics(cluster, pod) for pod in ready))
        return time.monotonic(), figures(ENGINES[engine].metrics, pages)

    if not ready:
        return None
    try:
        start, first = await sample()
        await asyncio.sleep(SAMPLE_SECONDS)
        end, last = await sample()
    except ConnectionFailure:
        return {"error": "The pods' /metrics cannot be read; that takes the right to port-forward."}
    rate = max(0, last.generated - first.generated) / (end - start)
    return asdict(last) | {"tokens_per_second": round(rate, 1)}


async def _download(cluster: Cluster, recipe: str) -> Json | None:
    for pod in filter(pods.is_live, await cluster.pods(recipe, names.DOWNLOAD_POOL)):
        log = await cluster.kube.log(cluster.namespace, name(pod), names.DOWNLOAD_POOL, 1)
        if progress := latest_progress(log):
            return progress.data() | {"seconds_left": progress.seconds_left}
    return None


async def _report(cluster: Cluster, recipe: str) -> Json:
    resource = await cluster.recipe(recipe)
    status = Status.model_validate(resource["status"])
    engine = (status.engine or "").partition(" ")[0]
    return {
        "name": recipe,
        "current": status.observed_generation == resource["metadata"]["generation"],
        "status": status.data(),
        "download": await _download(cluster, recipe),
        "live": await _live(cluster, recipe, engine) if engine else None,
    }


def _download_text(progress: Json) -> str:
    left = progress["seconds_left"]
    text = f"{readable(progress['done'])} of {readable(progress['total'])}"
    text += f" at {readable(progress['rate'])}/s"
    return text + (f", {left // 60}m{left % 60:02}s left" if left is not None else "")


def _live_rows(live: Json) -> list[tuple[str, str]]:
    if "error" in live:
        return [("Load", live["error"])]
    load = "{tokens_per_second:g} tokens/s, {running:g} running, {queued:g} queued".format(**live)
    load += f", KV cache {live['kv_use']:.0%}" if live["kv_use"] is not None else ""
    if live["accept_length"] is None:
        return [("Load", load)]
    accepted = f"{live['accept_rate']:.1%} of drafts, length {live['accept_length']:.3f}"
    if live["accept_by_position"]:
        accepted += ", by position " + " / ".join(f"{r:.1%}" for r in live["accept_by_position"])
    if live["accept_length"] <= 1:
        accepted += ". FAULT: drafting costs time and gains nothing"
    return [("Load", load), ("Accepted", accepted)]


def screen(report: Json) -> Table:
    status = Status.model_validate(report["status"])
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")

    def row(label: str, text: str | None, mark: tuple[str, str] | None = None) -> None:
        if text:
            prefix = Text(f"{mark[0]:3}", mark[1]) if mark else Text()
            table.add_row(Text(harmless(label)), Text.assemble(prefix, harmless(text)))

    unseen = "" if report["current"] else " (the operator has not seen the current spec yet)"
    row(report["name"], f"{status.phase or 'New'}{unseen}")
    for stage in (c for c in status.conditions or () if c.type in _STAGES):
        cause = "" if stage.status == "True" else f"{stage.reason}: "
        row(stage.type, cause + stage.message, _MARKS[stage.status])
    row("Download", report["download"] and _download_text(report["download"]))
    row("Target", status.target)
    if status.model:
        row("Model", f"{status.model} on {status.gpu}, {status.engine}")
    row("Revision", status.revision)
    row("Speculation", status.speculation)
    row("Endpoint", status.endpoint)
    row("Served names", ", ".join(status.served_names or ()))
    for label, text in _live_rows(report["live"]) if report["live"] else ():
        row(label, text)
    for entry in status.passed_over or ():
        row("Passed over", f"{entry.target}: {entry.message}")
    for finding in status.findings or ():
        row(finding.severity.title(), f"{finding.code}: {finding.message}")
    for note in status.notes or ():
        row("Note", note)
    return table


async def run(cluster: Cluster, recipe: str, watch: bool, as_json: bool) -> None:
    console, report = Console(), await _report(cluster, recipe)
    if not watch:
        print_json(report) if as_json else console.print(screen(report))
        if report["current"] and (stalled := condition(report, "Stalled")):
            raise Fault(f"{recipe} needs attention: {stalled['reason']}.")
        return
    redraws = console.is_terminal and not as_json
    with Live(
        console=Console(quiet=not redraws), auto_refresh=False, redirect_stdout=False
    ) as live:
        shown = None
        while True:
            if redraws:
                live.update(screen(report), refresh=True)
            elif report != shown:
                print_json(report) if as_json else console.print(screen(report), "")
            shown = report
            await asyncio.sleep(0 if "running" in (report["live"] or {}) else SAMPLE_SECONDS)
            report = await _report(cluster, recipe)
