"""`modelrecipe report`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from modelrecipe.api import names, yaml_reader
from modelrecipe.api.base import BENCHMARK_KIND, Json
from modelrecipe.api.evidence import BenchmarkStatus
from modelrecipe.bench import tables
from modelrecipe.cli.files import content_of
from modelrecipe.cli.output import Fault, Usage, say

if TYPE_CHECKING:
    from modelrecipe.cli.cluster import Cluster

FORMATS = ("html", "json", "csv")


async def find(cluster: "Cluster", wanted: str) -> Json:
    """The benchmark of this name, or else the newest one of the recipe of this name."""
    if found := await cluster.kube.find(BENCHMARK_KIND, cluster.namespace, wanted):
        return found
    every = await cluster.kube.items(BENCHMARK_KIND, cluster.namespace)
    if own := [benchmark for benchmark in every if benchmark["spec"]["recipe"] == wanted]:
        return max(own, key=lambda benchmark: benchmark["metadata"]["creationTimestamp"])
    raise Fault(f"No RecipeBenchmark in the namespace {cluster.namespace} is or measures {wanted}.")


def read(file: str) -> Json:
    try:
        documents = [d.data for d in yaml_reader.read(content_of(file, yaml_reader.MAX_BYTES))]
    except yaml_reader.YamlError as invalid:
        raise Fault(f"{file}:{invalid.line}: {invalid}.") from None
    for found in (d for d in documents if isinstance(d, dict) and d.get("kind") == BENCHMARK_KIND):
        if all(isinstance(found.get(key), dict) for key in ("metadata", "spec", "status")):
            return found
    raise Fault(f"{file} holds no RecipeBenchmark with a status.")


def _status(benchmark: Json) -> BenchmarkStatus:
    try:
        status = BenchmarkStatus.model_validate(benchmark["status"])
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise Fault(f"status.{'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
    if not names.is_valid(benchmark["metadata"].get("name")):
        raise Fault(f"metadata.name: {names.NAME_RULE}.")
    if not status.cells:
        raise Fault(f"{benchmark['metadata']['name']} has no evidence yet.")
    if not {cell.variant for cell in status.cells} <= {v.id for v in status.variants or ()}:
        raise Fault("status.variants lacks a variant that status.cells names.")
    return status


def _text(benchmark: Json, status: BenchmarkStatus, form: str) -> str:
    if form == "csv":
        return tables.as_csv(status)
    if form == "json":
        metadata = {"name": benchmark["metadata"]["name"]}
        return json.dumps(benchmark | {"metadata": metadata}, indent=2) + "\n"
    from modelrecipe.bench.report import page  # slow to import

    return page(benchmark, status)


def write(benchmark: Json, form: str | None, folder: str) -> None:
    status = _status(benchmark)
    if form:
        sys.stdout.write(_text(benchmark, status, form))
        return
    for each in FORMATS:
        path = Path(folder, f"{benchmark['metadata']['name']}.report.{each}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_text(benchmark, status, each).encode())
        except OSError as failure:
            raise Usage(f"{path}: {failure.strerror}") from None
        say(f"Wrote {path}")
