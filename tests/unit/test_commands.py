"""The engines' command lines."""

import json

import pytest
import yaml

from cluster import tools
from modelrecipe.engines.catalogue import versions
from modelrecipe.hub.facts import AdapterFacts
from standin import models
from unit.support import SHARED, catalogue, flags, needs_shared_data, settings, sglangs_complaint

RELEASES = [(engine, version) for engine in ("vllm", "sglang") for version in versions(engine)]
DRAFT = f"/cache/modelrecipe/weights/org--draft/{'c' * 40}"
EVERY_FIELD = {
    "contextLength": 4096,
    "maxSequences": 8,
    "maxBatchTokens": 2048,
    "tensorParallel": 2,
    "memoryFraction": 0.8,
    "kvCacheDtype": "fp8",
    "prefixCaching": False,
    "reasoningParser": "nemotron_v3",
    "toolCallParser": "llama3",
    "chatTemplate": "{{ messages }}",
    "trustRemoteCode": True,
}
# Method: what vLLM's JSON and SGLang's --speculative-* flags must say for a depth of 4.
TREE = {"num-steps": "4", "eagle-topk": "1", "num-draft-tokens": "5"}
METHODS = {
    "mtp": ({"method": "mtp"}, {"algorithm": "EAGLE", **TREE}),
    "eagle3": ({"method": "eagle3", "model": DRAFT}, {"algorithm": "EAGLE3", **TREE}),
    "draft": ({"method": "draft_model", "model": DRAFT}, {"algorithm": "STANDALONE", **TREE}),
    "dflash": (
        {"method": "dflash", "model": DRAFT},
        {"algorithm": "DFLASH", "num-draft-tokens": "5"},
    ),
    "dspark": (
        {"method": "dspark", "model": DRAFT},
        {"algorithm": "DSPARK", "dspark-block-size": "4"},
    ),
    "ngram": (
        {"method": "ngram"},
        {"algorithm": "NGRAM", "num-draft-tokens": "5", "ngram-max-bfs-breadth": "1"},
    ),
}
# The only ways in which we depart from the published commands: flag, and why.
DIFFERENCES = {
    "": "the engine's own server in place of Dynamo's; a folder in place of a repository",
    "model-path": "the verified folder of a pinned commit",
    "served-model-name": "the recipe's name comes first, and outlives a change of target",
    "port": "always 8000",
    "tp-size": "1 is the default",
    "enable-metrics": "for the checks and for status",
    "uvicorn-access-log-exclude-prefixes": "quiet probes",
    "disable-access-log-for-endpoints": "quiet probes",
    "shutdown-timeout": "updates drain",
    "max-num-seqs": "vLLM's default can exceed a hybrid model's state blocks",
}
PUBLISHED_A = """--trust-remote-code --reasoning-parser qwen3 --tool-call-parser qwen3_coder
    --host 0.0.0.0 --speculative-algorithm EAGLE --speculative-num-steps 3
    --speculative-eagle-topk 1 --speculative-num-draft-tokens 4"""
BLACKWELL = """--attention-backend trtllm_mha --moe-runner-backend flashinfer_cutlass
    --kv-cache-dtype fp8_e4m3 --mamba-radix-cache-strategy extra_buffer"""
PUBLISHED_B = """--host 0.0.0.0 --trust-remote-code --moe-backend marlin --kv-cache-dtype fp8
    --max-model-len 1048576 --enable-prefix-caching --gpu-memory-utilization 0.91
    --mamba-backend flashinfer --mamba-cache-mode align --reasoning-parser nemotron_v3
    --tool-call-parser qwen3_coder --enable-auto-tool-choice"""


def meaning(words):
    return {name: value for name, value in flags(words).items() if name not in DIFFERENCES}


def speculating(engine, version, method):
    speculation = {"method": method, "tokens": 4}
    speculation |= {"model": "org/draft"} if "model" in METHODS[method][0] else {}
    qwen = models.facts(models.QWEN)
    return settings(
        facts=qwen,
        others={"org/draft": qwen},
        engine=engine,
        engineVersion=version,
        speculation=speculation,
    )


def with_everything(engine, version):
    known = models.facts(adapters={"l": AdapterFacts(size=1, rank=48)})
    adapters = [{"name": "a", "path": "l"}, {"name": "b", "model": "pvc://c/b"}]
    return settings(
        facts=known, engine=engine, engineVersion=version, serving=EVERY_FIELD, adapters=adapters
    )


@pytest.mark.parametrize(("engine", "version"), RELEASES)
def test_every_serving_field_and_adapters(engine, version):
    resolved = with_everything(engine, version)
    expected = (
        {
            "vllm": """--max-model-len 4096 --max-num-seqs 8 --max-num-batched-tokens 2048
            --tensor-parallel-size 2 --gpu-memory-utilization 0.8 --kv-cache-dtype fp8
            --no-enable-prefix-caching --reasoning-parser nemotron_v3 --tool-call-parser llama3_json
            --enable-auto-tool-choice --max-lora-rank 64 --max-loras 2""",
            "sglang": """--context-length 4096 --max-running-requests 8 --chunked-prefill-size 2048
            --tp-size 2 --mem-fraction-static 0.8 --kv-cache-dtype fp8_e4m3 --disable-radix-cache
            --reasoning-parser nemotron_3 --tool-call-parser llama3""",
        }[engine]
        + """ --chat-template /files/inline-chat-template.jinja --trust-remote-code
            --enable-lora --served-model-name m-base"""
    )
    assert flags(expected.split()).items() - {("", "")} <= flags(resolved.command).items()
    assert "b=/volumes/c/b" in resolved.command and (resolved.errors, resolved.gpu_count) == ([], 2)
    prefix = "m-base:" * (engine == "sglang")
    assert resolved.request_names == [f"{prefix}a", f"{prefix}b", "m-base"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("engine", "version"), RELEASES)
def test_every_speculation_method(engine, version, method):
    resolved = speculating(engine, version, method)
    found, (config, sglang) = flags(resolved.command), METHODS[method]
    assert bool(resolved.errors) == ((version, method) == ("0.23.0", "dspark"))
    if engine == "vllm":
        assert json.loads(found["speculative-config"]) == config | {"num_speculative_tokens": 4}
    else:
        own = {k.removeprefix("speculative-"): v for k, v in found.items() if "speculative" in k}
        assert own == sglang | ({"draft-model-path": DRAFT} if "model" in config else {})


def test_args_take_every_form_and_a_target_wins_however_it_spells_a_flag():
    args = {
        "--enforce_eager": True,
        "seed": 1,
        "cudagraph-capture-sizes": [1, 2],
        "max-logprobs": -1,
    }
    args |= {
        "hf-overrides": {"b": 1, "a": "x y"},
        "middleware": ["a.B", "c.D"],
        "cc.use_inductor": False,
    }
    target = {
        "gpus": ["B200"],
        "args": {"enforce-eager": False, "--seed": 2, "shutdown-timeout": 9},
    }
    resolved = settings(args=args, targets=[target], apiKeySecret={"name": "k"})
    command = " ".join(resolved.command)
    for part in (
        "--seed 2",
        "-sizes 1 2",
        '{"a": "x y", "b": 1}',
        "--max-logprobs=-1",
        "-timeout 9",
    ):
        assert part in command
    assert command.count("--middleware") == 3 and "-cc.use_inductor=false" in command
    assert "eager" not in command and resolved.findings == []


def test_a_target_with_another_model_or_engine_does_not_inherit_what_belongs_to_the_first():
    target = {"gpus": ["B200"], "model": "org/other", "engine": "sglang"}
    worker = settings(
        revision="v1", engine="vllm", engineVersion="0.27.1", targets=[target]
    ).candidate.worker
    assert (worker.revision, worker.engine_version) == (None, None)


@pytest.mark.parametrize("gpu", ["B200", "GB200", "H200"])
def test_reference_a_equals_the_published_command(gpu):
    own = "--attention-backend flashinfer" if gpu == "H200" else BLACKWELL
    assert meaning(catalogue("qwen3.6-35b-a3b")[gpu].command) == meaning(
        f"{PUBLISHED_A} {own}".split()
    )


@needs_shared_data
@pytest.mark.parametrize("gpu", ["B200", "GB200", "H200"])
def test_reference_a_equals_dynamos_own_manifest(gpu):
    path = f"dynamo-recipes/recipes/qwen3.6-35b-a3b/sglang/agg-{gpu.lower()}-mtp/deploy.yaml"
    worker = yaml.safe_load((SHARED / path).read_text())["spec"]["components"][1]
    published = worker["podTemplate"]["spec"]["containers"][0]["args"]
    ours = catalogue("qwen3.6-35b-a3b")[gpu]
    assert meaning(ours.command) == meaning(published)
    assert ours.sources.model.model == flags(published)["model-path"]


def test_reference_b_equals_the_published_command():
    ours = catalogue("nemotron-3.5-lightning")["GB10"]
    found = meaning(ours.command)
    draft = {"method": "dspark", "model": ours.sources.draft.directory, "num_speculative_tokens": 4}
    assert json.loads(found.pop("speculative-config")) == draft
    assert found == meaning(PUBLISHED_B.split())
    assert ours.setup.names == ["nemotron-3.5-lightning", models.LIGHTNING]
    assert ours.image == "vllm/vllm-openai:v0.27.1"


@pytest.mark.parametrize(
    ("file", "target", "published"),
    [
        ("macaron-v1-tall", "GB10", """--enable-prefix-caching --enable-auto-tool-choice
            --tool-call-parser qwen3_coder --reasoning-parser qwen3 --kv-cache-dtype fp8
            --gpu-memory-utilization 0.7 --max-model-len 229376 --max-num-batched-tokens 16384
            --max-num-seqs 128 --enable-lora --max-lora-rank 64 --max-cpu-loras 4"""),
        ("macaron-v1-tall", "H200", "--max-loras 4 --gpu-memory-utilization 0.915"),
        ("qwen3.6-rtx-pro-6000", "RTX-PRO-6000", """--language-model-only --reasoning-parser qwen3
            --tool-call-parser qwen3_coder"""),
        ("qwen3.6-arc-b70", "tp4", """--trust-remote-code --dtype auto --quantization quark
            --tensor-parallel-size 4 --pipeline-parallel-size 1 --distributed-executor-backend mp
            --max-model-len 32768 --max-num-batched-tokens 8192 --max-num-seqs 48
            --gpu-memory-utilization 0.9 --kv-cache-dtype auto --no-enable-prefix-caching
            --language-model-only --generation-config vllm
            --compilation-config {"cudagraph_mode": "PIECEWISE"}"""),
        ("qwen3.6-arc-b70", "tp2", "--tensor-parallel-size 2 --max-num-seqs 24"),
        ("qwen3.6-arc-b70", "int4", """--dtype float16 --max-model-len 4096 --max-num-seqs 64
            --max-num-batched-tokens 1024 --gpu-memory-utilization 0.9
            --no-enable-prefix-caching"""),
    ],
)  # fmt: skip
def test_references_c_to_e_carry_the_published_settings(file, target, published):
    assert (
        flags(published.split()).items() - {("", "")}
        <= flags(catalogue(file)[target].command).items()
    )


def test_every_catalogue_recipe_passes_on_every_target():
    found = {
        (path.stem, name, finding.severity, finding.code)
        for path in (tools.ROOT / "manifests/recipes").iterdir()
        for name, target in catalogue(path.stem).items()
        for finding in target.findings
    }
    assert found == {
        ("nemotron-3.5-lightning", "GB10", "warning", "HighMemoryShare"),
        ("macaron-v1-tall", "GB10", "warning", "HighMemoryShare"),
        ("macaron-v1-tall", "GB10", "warning", "TightFit"),
    }
    flagship = (tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml").read_text()
    assert len(flagship.splitlines()) <= 30


@pytest.mark.xdist_group("real-engine")
def test_sglangs_real_parser_accepts_each_rendered_command():
    resolved = [*catalogue("qwen3.6-35b-a3b").values(), with_everything("sglang", "0.5.16")]
    resolved += [speculating("sglang", "0.5.16", method) for method in METHODS]
    commands = [each.command[3:] for each in resolved]
    complaint = sglangs_complaint([*commands, [*commands[0], "--the-one-mistake"]])
    assert complaint.endswith("unrecognized arguments: --the-one-mistake")
