"""Real SGLang on the CPU, with the real SmolLM2."""

import json
import os
import random
import subprocess
from pathlib import Path

import huggingface_hub
import psutil
import pytest
import yaml

from cluster import tools
from cluster.api import eventually
from e2e.load import streaming_load
from e2e.site import catalogue

pytestmark = [pytest.mark.xdist_group("real-engine"), pytest.mark.timeout(900)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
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


@pytest.fixture
def files():
    folder = Path(
        huggingface_hub.snapshot_download(
            MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]
        )
    )
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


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
    log = site.log(site.pod_names()[0])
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
