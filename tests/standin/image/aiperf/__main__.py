"""Plays AIPerf for sweeps of many runs: it asks the engine how long an answer would take."""

import json
import sys
import urllib.error
import urllib.request
from pathlib import Path

from standin_engine import CHARACTERS_A_TOKEN, flags

given = {name: values[0] if values else True for name, values in flags(sys.argv[1:]).items()}
count, output = int(given["request-count"]), int(given.get("osl", 400))
body = {
    "model": given["model"],
    "messages": [
        {"role": "user", "content": "x" * int(CHARACTERS_A_TOKEN * int(given.get("isl", 9)))}
    ],
    "max_completion_tokens": output,
    "ignore_eos": True,
}
headers = {"Authorization": f"Bearer {given.get('api-key')}"}
request = urllib.request.Request(
    f"{given['url']}/v1/chat/completions", json.dumps(body).encode(), headers
)
folder = Path(given["artifact-dir"])
try:
    with urllib.request.urlopen(request) as reply:
        speed = json.load(reply)["tokens_per_second"]
except OSError as failure:
    (folder / "profile_export.jsonl").write_text(json.dumps({"error": {"message": str(failure)}}))
    sys.exit(1)

users = int(given["concurrency"])
figures = {
    "output_token_throughput": speed * users,
    "output_token_throughput_per_user": speed,
    "time_to_first_token": 100,
    "inter_token_latency": 1000 / speed,
    "output_sequence_length": output,
    "request_count": count,
    "benchmark_duration": count / users * output / speed,
}
export = {name: {"avg": value, "p50": value} for name, value in figures.items()}
(folder / "profile_export_aiperf.json").write_text(json.dumps(export | {"error_summary": []}))
