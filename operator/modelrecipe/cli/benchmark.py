"""`modelrecipe bench` and `modelrecipe tune`."""

import asyncio
import re
import secrets
from dataclasses import dataclass

from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, BENCHMARK_KIND, Json
from modelrecipe.api.benchmark import BenchmarkSpec
from modelrecipe.api.evidence import BenchmarkStatus
from modelrecipe.api.installation import Installation
from modelrecipe.api.validation import validate
from modelrecipe.api.yaml_reader import plain
from modelrecipe.bench import advice, tables
from modelrecipe.bench.subject import Subject, subject_of
from modelrecipe.bench.trials import trials_of
from modelrecipe.bench.verdict import advises_change
from modelrecipe.cli.cluster import Cluster, within
from modelrecipe.cli.output import Fault, Usage, print_json, print_table, say
from modelrecipe.cli.yaml_output import print_for_people
from modelrecipe.control.kube import KINDS, ConnectionFailure
from modelrecipe.hardware.table import GpuTable, Inventory
from modelrecipe.plan.observed import Observed, condition, is_leaving, name

POLL_SECONDS = 0.5
_MOST_NUMBERS = 256


@dataclass(frozen=True)
class Request:
    command: str
    spec: BenchmarkSpec
    dry_run: bool
    as_json: bool


def numbers(text: str | None, option: str) -> list[int] | None:
    """Such as 4K,8K or 0-6. K is 1024."""
    if text is None:
        return None
    found: list[int] = []
    for word in text.replace(",", " ").split() or [""]:
        match = re.fullmatch(r"(\d{1,9})(?:([kK])|-(\d{1,9}))?", word.replace("off", "0"))
        first = int(match[1]) * (1024 if match[2] else 1) if match else 0
        span = range(first, int(match[3] or first) + 1) if match else ()
        if not 0 < len(span) <= _MOST_NUMBERS or re.fullmatch(r"0\d+", word):
            raise Usage(
                f"{option}: {word!r} is not a number such as 512 or 4K, or a range like 0-6."
            )
        found += span
    return found


def varied(text: str) -> tuple[str, list[object]]:
    field, equals, values = text.partition("=")
    if not equals:
        raise Usage(f"--vary: write {field}=ONE,OTHER.")
    return field.strip(), [plain(value.strip()) for value in values.split(",")]


def checked(spec: Json) -> BenchmarkSpec:
    def given(data: Json) -> Json:
        kept = {key: value for key, value in data.items() if value not in (None, {})}
        return {key: given(v) if isinstance(v, dict) else v for key, v in kept.items()}

    valid = validate(BenchmarkSpec, given(spec), ())
    if isinstance(valid, list):
        raise Usage("\n".join(map(str, valid)))
    return valid


async def _subject(cluster: Cluster, recipe: str) -> Subject | None:
    resource, own = await cluster.recipe(recipe), f"{names.RECIPE}={recipe}"
    labelled = {
        kind: await cluster.kube.items(kind, cluster.namespace, labelSelector=own)
        for kind in ("ControllerRevision", "Pod")
    }
    # With no node in sight, the GPU is known by the name in the recipe's status.
    inventory = Inventory.of(GpuTable(), [], filter(None, [resource["status"].get("gpu")]))
    return subject_of(Observed(resource, inventory, labelled), None)


async def _start(cluster: Cluster, manifest: Json, spec: BenchmarkSpec) -> Json:
    """The same command again follows the run that it started, if that has not ended."""
    for earlier in await cluster.kube.items(BENCHMARK_KIND, cluster.namespace):
        is_running = "finishedAt" not in earlier["status"] and not is_leaving(earlier)
        if is_running and validate(BenchmarkSpec, earlier["spec"], ()) == spec:
            return earlier
    return await cluster.kube.call("POST", KINDS[BENCHMARK_KIND].path(cluster.namespace), manifest)


async def _follow(cluster: Cluster, benchmark: Json) -> Json:
    own, shown = name(benchmark), None
    say(f"It goes on if you leave. To stop it: kubectl delete -n {cluster.namespace} rbench {own}")
    while not (condition(benchmark, "Ready") or condition(benchmark, "Stalled")):
        if busy := condition(benchmark, "Reconciling"):
            line = f"[{benchmark['status'].get('progress', '0')}] {busy['message']}"
            if line != shown:
                say(shown := line)
        await asyncio.sleep(POLL_SECONDS)
        try:
            found = await cluster.kube.find(BENCHMARK_KIND, cluster.namespace, own)
        except ConnectionFailure:  # a run lasts hours
            continue
        if found is None:
            raise Fault(f"The RecipeBenchmark {own} was deleted.")
        benchmark = found
    return benchmark


async def _patch(cluster: Cluster, spec: BenchmarkSpec, status: BenchmarkStatus) -> Json | None:
    best = status.verdict and status.verdict.overall
    subject = await _subject(cluster, spec.recipe) if best else None
    if not (best and subject and advises_change(best)):
        return None
    return advice.patch(
        spec, subject, next(v for v in status.variants or () if v.id == best.variant)
    )


def measure(request: Request, namespace: str | None, context: str | None) -> None:
    within(namespace, context, lambda cluster: _run(cluster, request))


async def _run(cluster: Cluster, request: Request) -> None:
    spec = request.spec
    if subject := await _subject(cluster, spec.recipe):
        trials = trials_of(spec, subject, Installation())
        say(advice.estimate(spec, trials, advice.start_seconds(subject)))
        refusals = [
            next((found for found in trial.settings.errors if "speculation" in found.path), None)
            for trial in trials
            if spec.sweep and trial.variant.depth
        ]
        if refusals and all(refusals):
            raise Fault(f"No depth can run: {refusals[0]}")
    else:
        say(f"{spec.recipe} has no weights yet, so there is no estimate.")
    if spec.borrow_gpu and spec.uses_scratch:
        say(f"{spec.recipe} will serve nothing meanwhile.")
    stem = spec.recipe[: names.MAX_NAME - 11].rstrip(".-")
    manifest = {
        "apiVersion": API_VERSION,
        "kind": BENCHMARK_KIND,
        "metadata": {"name": f"{stem}-{request.command}-{secrets.token_hex(2)}"},
        "spec": spec.model_dump(mode="json", by_alias=True, exclude_unset=True),
    }
    if request.dry_run:
        print_json(manifest) if request.as_json else print_for_people(manifest)
        return

    benchmark = await _follow(cluster, await _start(cluster, manifest, spec))
    status = BenchmarkStatus.model_validate(benchmark["status"])
    patch = await _patch(cluster, spec, status)
    if request.as_json:
        print_json({"name": name(benchmark), "status": status.data(), "patch": patch})
    elif spec.sweep:  # the patch alone is the data
        print_table(tables.verdict_rows(status), to_stderr=True)
        if patch:
            print_for_people(patch)
    else:
        print_table(tables.figure_rows(status))
    say(f"For charts: modelrecipe report -n {cluster.namespace} {name(benchmark)}")
    if stalled := condition(benchmark, "Stalled"):
        raise Fault(f"{stalled['reason']}: {stalled['message']}")
    say((condition(benchmark, "Ready") or {})["message"])
