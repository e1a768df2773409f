"""Real SGLang on the CPU, with the real SmolLM2."""

import json
import os
import random
import re
import subprocess
import time

import psutil
import pytest
import yaml

from cluster import tools
from cluster.api import eventually
from e2e.benchmarks import measure, until
from e2e.load import streaming_load
from e2e.site import catalogue

pytestmark = [pytest.mark.xdist_group("real-engine"), pytest.mark.timeout(900)]

QUESTION = "What is the capital of France?"
SPEC = yaml.safe_load(catalogue("smollm2-cpu").read_text())["spec"]
SPEC["env"] = {"OMP_NUM_THREADS": 1}  # other tests share the machine
# Learns the engine's routes with the key, and calls each without it.
EVERY_ROUTE = """
import http.client, json
def call(method, path, **headers):
    connection = http.client.HTTPConnection("m-frontend", 8000)
    connection.request(method.upper(), path, "{}", headers)
    return connection.getresponse()
routes = json.load(call("get", "/openapi.json", Authorization="Bearer sk-verysecret"))["paths"]
print(json.dumps({f"{m} {path}": call(m, path).status for path in routes for m in routes[path]}))
"""
A_STREAMED_CHAT_WITH_TOOLS = """
import json, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
body |= {"stream_options": {"include_usage": True}, "max_completion_tokens": 5}
body["tools"] = [{"type": "function", "function": {"name": "f", "parameters": {}}}]
headers = {"Authorization": "Bearer sk-verysecret", "Content-Type": "application/json"}
url = "http://m-frontend:8000/v1/chat/completions"
call = urllib.request.Request(url, json.dumps(body).encode(), headers)
print(urllib.request.urlopen(call).read().split()[-1].decode())
"""


def scrambled(weights):
    """The same numbers in another order, in blocks of 1 KiB."""
    start = 8 + int.from_bytes(weights[:8], "little")
    blocks = [weights[at : at + 1024] for at in range(start, len(weights), 1024)]
    random.Random(0).shuffle(blocks)
    return weights[:start] + b"".join(blocks)


def children_of_the_demo():
    marked = psutil.process_iter(["environ"])
    return [p for p in marked if (p.info["environ"] or {}).get("DEMO_OF") == str(os.getpid())]


def test_make_demo_ends_in_the_models_answer_and_leaves_nothing_running():
    result = subprocess.run(
        ["make", "demo"],
        env=os.environ | {"DEMO_OF": str(os.getpid())},
        cwd=tools.ROOT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Downloading" in result.stdout and "Paris" in result.stdout
    eventually(lambda: not children_of_the_demo(), seconds=10)


def test_no_route_works_without_the_api_key_and_no_log_holds_it(site, files):
    site.publish(files=files)
    site.secret("key", API_KEY="sk-verysecret")
    stranger = {"securityContext": {"runAsUser": 54321, "runAsGroup": 54321}}
    site.apply(**SPEC | {"model": site.model, "apiKeySecret": {"name": "key"}, "pod": stranger})
    site.until("Serving", seconds=400)
    assert "Paris" in site.cli("chat", "m", QUESTION, "--temperature", "0").stdout
    answers = json.loads(site.run_pod(EVERY_ROUTE))
    assert len(answers) > 50 and answers["post /v1/chat/completions"] == 401
    unguarded = {route for route, status in answers.items() if status != 401}
    assert unguarded <= {"get /health", "get /health_generate"}  # these return no text

    site.edit(frontend={"router": "prefix"})
    site.ready()
    time.sleep(2)  # the Service's endpoints follow late
    assert site.run_pod(A_STREAMED_CHAT_WITH_TOOLS) == "[DONE]"
    log = site.log(site.pod_names()[0])
    assert re.search(r'POST /tokenize HTTP/1.1" 200', log)  # so the router could match its prefix
    assert "api_key='[masked]'" in log and "verysecret" not in log


def test_scrambled_weights_are_rolled_back_and_no_client_sees_garbage(site, files):
    site.publish(files=files)
    site.publish("-scrambled", files | {"model.safetensors": scrambled(files["model.safetensors"])})
    checks = {"prompts": [{"prompt": QUESTION, "expect": "paris"}]}
    site.apply(**SPEC | {"model": site.model, "checks": checks})
    good = site.until("Serving", seconds=400)["revision"]
    assert "Paris" in site.chat(QUESTION, model=site.model)  # a name that SGLang does not list
    assert json.loads(site.cli("status", "m", "-o", "json").stdout)["live"]["generated"] > 0
    with streaming_load(site, question=QUESTION, clients=1) as answers:
        site.edit(model=f"{site.model}-scrambled")
        status = site.until("WrongAnswer", seconds=500, phase="RolledBack", revision=good)
    assert "known answers" in status["message"]
    assert set(answers) == {"The capital of France is Paris."}


def test_aiperf_measures_it_and_the_figures_are_aiperfs_own(site, files, reinstall):
    reinstall(registries={})
    site.publish(files=files)
    site.secret("key", API_KEY="sk-verysecret")
    guarded = {"apiKeySecret": {"name": "key"}, "serving": {"contextLength": 2048}}
    site.apply(**SPEC | {"model": site.model} | guarded)
    site.claim("traces")
    lines = [
        {"input_length": length, "output_length": 4, "hash_ids": list(blocks)}
        for length, blocks in [(60, [1]), (3072, range(2, 8))] * 2 + [(60, [1])]
    ]
    saved = "\ufeff" + "".join(json.dumps(line) + "\r\n" for line in lines) + "\r\n"
    site.on_volume(f"P('t.jsonl').write_bytes({saved.encode()!r})", "traces")
    site.until("Serving", seconds=400)

    synthetic = {"inputTokens": [48], "outputTokens": 6, "concurrency": [2], "requests": 4}
    measure(site, "synthetic", workload=synthetic | {"sharedPrefix": {"percent": 50}})
    measure(
        site, "trace", workload={"trace": {"file": "pvc://traces/t.jsonl", "expectedFailures": 2}}
    )
    for name, counts in (("synthetic", (4, 0)), ("trace", (3, 2))):
        status = until(site, "Measured", name, seconds=400)
        ((run,),) = (cell["runs"] for cell in status["cells"])
        folder = f"{status['rawOutput'].removeprefix('pvc://m-cache/')}/{run['raw']}"
        raw = json.loads(
            site.on_volume(f"print(P('{folder}/profile_export_aiperf.json').read_text())")
        )
        assert run["tokensPerGPU"] == raw["output_token_throughput"]["avg"] > 0
        assert run["tokensPerUser"] == raw["output_token_throughput_per_user"]["avg"]
        assert run["firstTokenMs"] == raw["time_to_first_token"]["p50"]
        assert run["interTokenMs"] == raw["inter_token_latency"]["p50"]
        assert (run["requests"], run["failures"]) == counts
        assert (
            run["drafts"] == 0
            and run["cacheHitRate"] > 0
            and status["cells"][0]["state"] == "Measured"
        )
        assert "warm-up" in site.on_volume(f"print(os.listdir('{folder}/..'))")
    kept = "P('modelrecipe/benchmarks').rglob('*.*')"
    leaks = f"print([p for p in {kept} if b'verysecret' in p.read_bytes()])"
    assert site.on_volume(leaks) == "[]"
