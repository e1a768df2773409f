"""The launcher as it is frozen, on a bare Python, around the stand-in engine."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from cluster import tools
from cluster.api import eventually
from cluster.processes import free_ports
from modelrecipe.engines import ENGINES
from modelrecipe.hub.facts import AdapterFacts
from modelrecipe.pods.launcher.config import REPORT_PREFIX
from modelrecipe.pods.launcher.guard import Guard
from modelrecipe.pods.launcher.log import Log
from modelrecipe.pods.launcher.questions import is_garbage
from modelrecipe.render.launch import API_KEY_VARIABLE, instructions, source
from standin import models
from unit.support import settings

IMAGE = tools.ROOT / "tests/standin/image"
KNOWN = models.facts(models.QWEN, adapters={"l": AdapterFacts()})
MTP = {"speculation": {"method": "mtp"}}
ADAPTER = {"adapters": [{"name": "a", "path": "l"}]}


@pytest.fixture
def launch(tmp_path):
    """The launcher's report, or its cause of exit."""

    def run(fault="", key="", markers=(), **spec):
        resolved = settings(facts=KNOWN, **spec)
        engine_port, proof_port = free_ports(2)
        content = source() | instructions(resolved, [API_KEY_VARIABLE])
        here = {"engine_port": engine_port, "proof_port": proof_port, "markers": dict(markers)}
        content["launch.json"] = json.dumps(json.loads(content["launch.json"]) | here)
        files = {f"app/{name}": text.encode() for name, text in content.items()}
        for name, data in (files | models.checkpoint(adapters=["l"])).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        local = {"8000": str(engine_port), "0.0.0.0": "127.0.0.1"}
        command = [
            local.get(w, w).replace(resolved.setup.folder, str(tmp_path)) for w in resolved.command
        ]
        variables = {
            "STANDIN": fault,
            API_KEY_VARIABLE: key,
            "HOME": str(tmp_path),
            "PYTHONPATH": str(IMAGE),
        }
        variables["PATH"] = f"{IMAGE}/bin:{os.path.dirname(sys.executable)}"  # noqa: PTH120
        launcher = [sys.executable, "-S", tmp_path / "app", *command]
        process = subprocess.Popen(launcher, env=variables, stdout=subprocess.PIPE, text=True)

        def is_proved():
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", proof_port)):
                return True

        eventually(lambda: process.poll() is not None or is_proved())
        passed = process.poll() is None
        process.terminate()
        last = process.communicate()[0].splitlines()[-1]
        assert (
            process.returncode == (0 if passed else 1) and last.startswith(REPORT_PREFIX) == passed
        )
        return json.loads(last.removeprefix(REPORT_PREFIX))

    return run


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fault", "spec", "note"),
    [
        ("", ADAPTER, None),
        ("busy", {}, None),
        ("chat-only", MTP, None),
        ("say:CUDA out of memory, retrying", {}, None),
        ("no-drafts", {"speculation": {"method": "ngram"}}, None),
        (
            "no-template",
            {"checks": {"prompts": [{"prompt": "2+2=", "expect": "4"}]}},
            "no chat template",
        ),
        ("embedding:0.3", {}, "only its embeddings"),
        ("garbage", {"checks": {"default": False}}, "unproved"),
        (
            "",
            {"checks": {"toolCall": True, "image": True}, "serving": {"toolCallParser": "hermes"}},
            None,
        ),
    ],
)
def test_healthy_models_pass(launch, engine, fault, spec, note):
    notes = launch(fault, engine=engine, **spec)["notes"]
    assert [note in text for text in notes] == ([True] if note else [])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fault", "spec", "reason", "text"),
    [
        ("garbage", {}, "WrongAnswer", "known answers"),
        ("first-token", {}, "WrongAnswer", "known answers"),
        ("broken-chat", {}, "WrongAnswer", "greeting"),
        ("embedding:nan", {}, "WrongAnswer", "not finite"),
        ("no-adapters", ADAPTER, "AdapterNotServed", "not loaded a"),
        ("bad-drafts", MTP, "WrongAnswer", "With drafts"),
        ("no-drafts", MTP, "NotDrafting", "drafted nothing"),
        ("no-acceptance", MTP, "NotDrafting", "accepted none"),
        (
            "",
            {"checks": {"prompts": [{"prompt": "2+2=", "expect": "5"}]}},
            "WrongAnswer",
            "lacks '5'",
        ),
        ("", {"checks": {"toolCall": True}}, "WrongAnswer", "toolCallParser"),
        ("garbage", {"checks": {"default": False, "image": True}}, "WrongAnswer", "red picture"),
        ("crash:ZeroDivisionError: oops", {}, "EngineCrashed", "ZeroDivisionError: oops"),
        ("", {"apiKeySecret": {"name": "empty"}}, "ContainerConfig", "key is empty"),
    ],
)
def test_faults_end_the_pod_with_their_cause(launch, engine, fault, spec, reason, text):
    said = launch(fault, engine=engine, **spec)
    assert said["reason"] == reason and text in said["message"]


@pytest.mark.parametrize("engine", ENGINES)
def test_acceptance_is_measured_with_the_api_key(launch, engine):
    report = launch(key="sk-secret\n", engine=engine, apiKeySecret={"name": "k"}, **MTP)
    assert report["acceptLength"] == round(29 / 9, 2)  # tokens after the first, over steps


def test_quiet_reductions_are_noted(launch):
    line = "max_total_num_tokens=5000, max_running_requests was reduced from the requested 48 to 9"
    first, second = launch(f"say:{line}", engine="sglang", serving={"contextLength": 8192})["notes"]
    assert "5000 tokens of context, not 8192" in first and "48 to 9" in second


def test_no_engine_starts_without_the_marker(launch, tmp_path):
    assert launch(markers={str(tmp_path / "marker"): str(tmp_path)})["reason"] == "WeightsMissing"
    assert not (tmp_path / ".triton").exists()


@pytest.mark.parametrize(
    ("engine", "line", "reason"),
    [
        ("vllm", "vllm: error: unrecognized arguments: --swap-space", "UnknownFlag"),
        ("vllm", "RuntimeError: Failed to infer device type", "NoGpuVisible"),
        ("vllm", "Please pass the argument `trust_remote_code=True` to allow", "RemoteCodeNeeded"),
        ("vllm", "Free memory on startup is less than desired GPU memory utilization", "GpuInUse"),
        (
            "vllm",
            "5 GiB KV cache is needed, which is larger than the available KV cache memory",
            "DoesNotFit",
        ),
        ("vllm", "NCCL error\nError while creating shared memory segment", "SharedMemory"),
        ("sglang", "RuntimeError: Found no NVIDIA driver on your system.", "NoGpuVisible"),
        ("sglang", "ValueError: X has no SGlang implementation", "UnknownArchitecture"),
        ("sglang", "X has no SGLang implementation, falling back", "EngineCrashed"),
        ("sglang", "Warning: 9 is greater than the derived context_length", "EngineCrashed"),
        ("sglang", "ValueError: 9 is greater than the derived context_length", "ContextTooLong"),
        ("sglang", "Not enough GPU memory for hybrid state\nCUDA out of memory", "DoesNotFit"),
        ("sglang", "server_args=ServerArgs(set trust_remote_code=True)", "EngineCrashed"),
    ],
)
def test_failure_lines(engine, line, reason):
    log = Log([])
    log.follow(line.splitlines())
    assert log.diagnose(ENGINES[engine].signatures, 1).reason == reason


def test_a_loop_or_another_script_is_not_garbage():
    assert not any(map(is_garbage, ["the cat " * 20, "\u4f60\u597d\uff01" * 8, "", "Hi \ufffd"]))
    assert all(map(is_garbage, ["!" * 24, "\ufffd" * 5]))


@pytest.mark.parametrize(
    ("method", "path", "header", "admitted"),
    [
        ("POST", "/invocations", b"", False),
        ("POST", "/tokenize", b"Bearer wrong", False),
        ("POST", "/health", b"", False),
        ("GET", "/health_generate", b"", False),
        ("GET", "/health", b"", True),
        ("POST", "/invocations", b"bearer sk", True),
    ],
)
def test_the_guard_closes_what_vllm_leaves_open(monkeypatch, method, path, header, admitted):
    monkeypatch.setenv("VLLM_API_KEY", "sk")
    seen = []

    async def record(message, *_):
        seen.append(message)

    scope = {
        "type": "http",
        "method": method,
        "path": path,
        "headers": [(b"authorization", header)],
    }
    asyncio.run(Guard(record)(scope, None, record))
    assert seen == [scope] if admitted else seen[0]["status"] == 401


def test_drafted_garbage_is_caught_in_a_model_that_only_chats(launch):
    assert launch("chat-only:bad-drafts", **MTP)["reason"] == "WrongAnswer"
