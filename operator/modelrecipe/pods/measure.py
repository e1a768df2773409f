"""Runs AIPerf once, after a warm-up, and reads the engines' counters around it.

This one file runs in AIPerf's own image, so it imports only what that image has.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

ORDER_VARIABLE = "MODELRECIPE_RUN"
TRACE_BLOCK = 512
MAX_REQUESTS = 100_000
_SERVICE_SECONDS = 120
_STATISTICS = {
    "output_token_throughput": "avg",
    "output_token_throughput_per_user": "avg",
    "time_to_first_token": "p50",
    "inter_token_latency": "p50",
    "output_sequence_length": "avg",
    "request_count": "avg",
    "error_request_count": "avg",
    "benchmark_duration": "avg",
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Order:
    url: str
    arguments: list[str]
    seed: int
    concurrency: int
    seconds: int
    requests: int | None
    warms_up: bool
    trace: str | None
    engines: list[str]
    """Each worker's /metrics."""
    series: list[str]
    results: str
    key_variable: str


class Failure(Exception):
    """Another try would end the same way."""


def clean_trace(source: Path, copy: Path) -> int:
    """The number of requests. AIPerf's own complaints name no line."""
    count = 0
    try:
        with source.open(encoding="utf-8-sig") as lines, copy.open("w") as clean:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    clean.write(json.dumps(_request(line, f"{source.name}:{number}")) + "\n")
                    count += 1
    except (OSError, UnicodeError) as failure:
        cause = getattr(failure, "strerror", "it is not UTF-8 text")
        raise Failure(f"{source.name}: {cause} -- Correct workload.trace.file.") from None
    if not count:
        raise Failure(f"{source.name} is empty -- Correct workload.trace.file.")
    return count


def _request(line: str, place: str) -> Any:
    if line.startswith("version https://git-lfs"):
        raise Failure(f"{place}: this is a Git LFS pointer -- Run `git lfs pull`, and copy again.")
    try:
        request = json.loads(line)
        blocks, length = request.get("hash_ids"), request.get("input_length")
        needed = math.ceil(length / TRACE_BLOCK) if blocks and length else None
        if needed and needed != len(blocks):
            raise Failure(f"{place}: {length} tokens need {needed} hash_ids, not {len(blocks)}.")
    except (ValueError, AttributeError, TypeError):
        raise Failure(
            f"{place}: this is no mooncake request -- Give a JSON object a line."
        ) from None
    return request


def _await_service(order: Order) -> None:
    deadline = time.monotonic() + _SERVICE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), _DIRECT.open(f"{order.url}/health", timeout=30):
            return
        time.sleep(0.3)
    raise Failure(f"{order.url} does not answer -- Check the namespace's NetworkPolicies.")


def _counters(order: Order) -> Counter[str] | None:
    totals: Any = Counter()
    try:
        for url in order.engines:
            with _DIRECT.open(url, timeout=30) as reply:
                families = text_string_to_metric_families(reply.read().decode())
            for name, labels, value, *_ in (s for family in families for s in family.samples):
                if name in order.series and labels.get("tp_rank", "0") == "0":
                    totals[f"{order.series.index(name)} {labels.get('position', '')}"] += value
    except OSError:
        return None
    return Counter(totals)


def _aiperf(order: Order, name: str, requests: int, seed: int, trace: Path | None) -> Any:
    key = os.environ.get(order.key_variable, "").strip()
    command = [sys.executable, "-m", "aiperf", "profile", *order.arguments, f"--url={order.url}"]
    command += [f"--request-count={requests}", f"--random-seed={seed}"]
    # With fewer prompts than requests, the later ones would come from the prefix cache.
    command.append(f"--input-file={trace}" if trace else f"--num-dataset-entries={requests}")
    tail: deque[str] = deque(maxlen=400)
    with tempfile.TemporaryDirectory() as folder:
        command += [f"--artifact-dir={folder}", *([f"--api-key={key}"] if key else [])]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process:
            for line in process.stdout or ():
                tail.append(line.replace(key, "[masked]") if key else line)
                print(tail[-1], end="", flush=True)
        prompts = shutil.ignore_patterns("inputs.json")  # gigabytes, which the seed gives again
        try:
            shutil.copytree(folder, Path(order.results, name), ignore=prompts, dirs_exist_ok=True)
        except OSError as failure:
            raise Failure(f"AIPerf's files cannot be kept: {str(failure)[:300]}") from None
        with suppress(FileNotFoundError):
            return json.loads(Path(folder, "profile_export_aiperf.json").read_bytes())
        raise Failure(_why_no_result(Path(folder, "profile_export.jsonl"), list(tail)))


def _why_no_result(records: Path, log: list[str]) -> str:
    with suppress(OSError, ValueError, KeyError), records.open() as lines:
        return f"Every request failed: {json.loads(lines.readline())['error']['message']}"
    words = [text for line in log if (text := line.strip(" \n│╭╮╰╯─"))]  # it boxes its errors
    errors = [line for line in words if "ERROR" in line][:1] or words[-4:]
    return f"AIPerf gave no result: {' '.join(errors)}"


def measure(order: Order) -> dict[str, Any]:
    trace, requests = None, order.requests
    if order.trace:
        trace = Path(tempfile.mkdtemp(), "trace.jsonl")
        length = clean_trace(Path(order.trace), trace)
        requests = requests or length
    _await_service(order)
    if order.warms_up and trace:
        with suppress(Failure):  # its first requests may be among those that must fail
            _aiperf(order, "warm-up", min(order.concurrency, length), order.seed, trace)
    elif order.warms_up:
        warm = _aiperf(order, "warm-up", order.concurrency, order.seed + 1, None)
        waves = math.ceil(order.seconds / warm["benchmark_duration"]["avg"])
        requests = requests or min(waves, MAX_REQUESTS // order.concurrency) * order.concurrency

    before = _counters(order)
    export = _aiperf(order, "run", requests or order.concurrency, order.seed, trace)
    after = _counters(order)
    commonest = max(export["error_summary"], key=lambda entry: entry["count"], default=None)
    return {
        "figures": {name: export.get(name, {}).get(stat, 0) for name, stat in _STATISTICS.items()},
        "counters": after - before if before is not None and after else {},
        "error": commonest and str(commonest["error_details"]["message"])[:300],
    }


def main() -> None:
    try:
        outcome = measure(Order(**json.loads(os.environ[ORDER_VARIABLE])))
    except Failure as failure:
        outcome = {"error": str(failure)[:500]}
    Path("/dev/termination-log").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main()
