"""`modelrecipe import`, on inputs made up here."""

import json
import shlex
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from modelrecipe.importers import formats, paste, shell
from modelrecipe.importers.launch import Choices, Refusal
from unit.meaning import meaning
from unit.support import modelrecipe, resource, worker_pod

TOKEN = "hf_" + "x" * 30
LAUNCHER = """recipe_version: "2"
model: org/model
container: vllm/vllm-openai:v0.27.1
defaults:
  depth: 2
  length: 8192
env:
  TORCH_CUDA_ARCH_LIST: 12.0
command: |
  vllm serve {model} \\
    --max-model-len {length} \\
    --speculative-config '{{"method": "mtp", "num_speculative_tokens": {depth}}}'
"""
FAMILY = """meta: {tasks: [text]}
model: {model_id: org/model, base_args: [--trust-remote-code]}
features:
  reasoning: {args: [--reasoning-parser, qwen3]}
  spec_decoding:
    modes:
      mtp: {args: [--speculative-config, '{"method":"mtp","num_speculative_tokens":1}']}
      ngram: {args: [--speculative-config, '{"method":"ngram","num_speculative_tokens":5}']}
opt_in_features: [spec_decoding]
variants:
  default: {vram_minimum_gb: 150}
  fp8: {model_id: org/model-FP8, vram_minimum_gb: 75, extra_env: {A: b}}
"""
DEPLOYMENT = """apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  replicas: 2
  template:
    spec:
      hostIPC: true
      nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4, team: a}
      volumes: [{name: m, persistentVolumeClaim: {claimName: models}}]
      containers:
        - image: vllm/vllm-openai:v0.23.0
          args: [--model, /data/llama, --api-key, $(KEY), --max-model-len, auto]
          env: [{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: llm}}}]
          volumeMounts: [{name: m, mountPath: /data}]
"""


def imported(text, *options):
    result = modelrecipe("import", "-", *options, input=text)
    assert result.exit_code == 0, result.stderr
    return yaml.safe_load(result.stdout)["spec"]


def test_a_launcher_recipe():
    assert imported(LAUNCHER) == {
        "model": "org/model",
        "engineVersion": "0.27.1",
        "serving": {"contextLength": 8192},
        "speculation": {"method": "mtp", "tokens": 2},
        "env": {"TORCH_CUDA_ARCH_LIST": "12.0"},
        "targets": [{"gpus": ["GB10"]}],
    }


@pytest.mark.parametrize(
    ("text", "options", "nodes"),
    [
        (LAUNCHER.replace("--max", "-tp 2 --max"), [], 2),
        (LAUNCHER.replace("--max", "-tp 2 -pp 2 --max") + "cluster_only: true", [], 4),
        (LAUNCHER.replace("--max", "-tp 2 --max"), ["--tensor-parallel=1"], None),
        (LAUNCHER.replace("--max", "-tp 2 --max") + "min_nodes: 2", ["--gpu=H200"], None),
        ("vllm serve a/b -tp 16 --nnodes 2 --node-rank 0 --master-addr 10.0.0.1", [], 2),
    ],
)
def test_a_spark_has_one_gpu_so_parallel_sizes_count_machines(text, options, nodes):
    result = modelrecipe("import", "-", *options, input=text)
    assert (result.exit_code, yaml.safe_load(result.stdout)["spec"].get("nodes")) == (0, nodes)
    assert "10.0.0.1" not in result.stdout


def test_a_pin_is_a_secret_and_a_count_is_not():
    result = modelrecipe("import", "-", input="MY_PASSWORD=482913 MAX_A_TOKEN=4096 vllm serve a/b")
    assert "482913" not in result.stdout and "4096" in result.stdout


def test_a_family_is_resolved_by_variant_hardware_and_features():
    assert imported(FAMILY)["serving"] == {
        "tensorParallel": 8,
        "reasoningParser": "qwen3",
        "trustRemoteCode": True,
    }
    spec = imported(
        FAMILY,
        "--variant=fp8",
        "--gpu=GB10",
        "--feature=spec_decoding=ngram",
        "--without=reasoning",
    )
    assert (spec["model"], spec["env"], spec["serving"]) == (
        "org/model-FP8",
        {"A": "b"},
        {"trustRemoteCode": True},
    )
    assert (spec["speculation"], spec["targets"]) == (
        {"method": "ngram", "tokens": 5},
        [{"gpus": ["GB10"]}],
    )
    assert "default, fp8" in modelrecipe("import", "-", "--variant=fp4", input=FAMILY).stderr
    assert "(multi-node)" in modelrecipe("import", "-", "--gpu=GB10", input=FAMILY).stderr


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_rendered_group_of_machines(engine):
    spec = {"model": "a/b", "nodes": 2, "replicas": 3, "serving": {"tensorParallel": 16}}
    recipe = json.dumps(resource(engine=engine, **spec))
    again = imported(modelrecipe("render", "--offline", "--gpu=H200", "-", input=recipe).stdout)
    assert again.items() >= spec.items() and "args" not in again and "gpuCount" not in again


def test_a_group_with_one_template_and_the_variables_of_its_controller():
    script = (
        "sglang serve --model-path a/b --tp 4 --nnodes $LWS_GROUP_SIZE"
        " --node-rank ${LWS_WORKER_INDEX} --dist-init-addr $(LWS_LEADER_ADDRESS):1"
    )
    main = {"image": "lmsysorg/sglang:v1.0.1", "command": ["sh", "-c", script]}
    main["env"] = [{"name": "HEAD", "value": "$(LWS_LEADER_ADDRESS)"}]
    group = {"size": 4, "workerTemplate": {"spec": {"containers": [main]}}}
    head = {"apiVersion": "v1", "kind": "LeaderWorkerSet", "metadata": {"name": "llm"}}
    assert imported(yaml.safe_dump(head | {"spec": {"leaderWorkerTemplate": group}})) == {
        "model": "a/b",
        "engine": "sglang",
        "engineVersion": "1.0.1",
        "nodes": 4,
        "serving": {"tensorParallel": 4},
    }


def test_a_plain_deployment():
    assert imported(DEPLOYMENT) == {
        "model": "pvc://models/llama",
        "engineVersion": "0.23.0",
        "args": {"max-model-len": "auto"},
        "pod": {"nodeSelector": {"team": "a"}},
        "apiKeySecret": {"name": "keys", "key": "llm"},
        "replicas": 2,
        "targets": [{"gpus": ["L4"]}],
    }
    assert "hostIPC" in modelrecipe("import", "-", input=DEPLOYMENT).stderr


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve --enforce_eager org/model -tp 2",
        "me@box:~$ nohup /opt/env/bin/vllm serve org/model --enforce-eager -tp=2 > log 2>&1 &",
        "python3 -m vllm.entrypoints.openai.api_server --model org/model --enforce-e --tensor-p 2",
        '#!/bin/bash\nset -e\nM=org/model\nexec vllm serve "$M" --enforce-e -tp ${TP:-2} # two',
        "Try:\n\nvllm serve org/model\n\n\u2013enforce-eager\n\u2013tp 2\n\n4 was slow.",
        "vllm serve org/model \\\n  # --seed 1 \\\n  -tp 1 --enforce-eager \\\n  -tp 2 \\",
        "> vllm serve org/model \\\n> --enforce-eager -tp 2",
        "sudo docker run -d -v $(pwd):/x\nvllm/vllm-openai:v0.36.0\n"
        "--model org/model\n--enforce-eager -tp 2",
        "docker run --entrypoint bash vllm/vllm-openai:v0.36.0"
        " -c 'vllm serve org/model --enforce-eager -tp 2'",
    ],
)
def test_ways_to_write_one_command(text):
    expected = {"serving": {"tensorParallel": 2}, "args": {"enforce-eager": True}}
    assert imported(text) == {"model": "org/model", "engineVersion": "0.36.0", **expected}


def test_vllms_short_optimization_level():
    assert imported("vllm serve org/model -O3")["args"] == {"optimization-level": 3}


def test_with_no_image_the_newest_version_that_has_the_flags_is_taken():
    assert imported("vllm serve org/model --mamba-cache-mode align")["engineVersion"] == "0.27.1"


@pytest.mark.parametrize(
    ("text", "why", "line"),
    [
        ("llama-server -m x.gguf", "runtime", 1),
        (LAUNCHER.replace("vllm serve", "my-server"), "runtime", 10),
        ("vllm serve org/model --node-rank 0", "multi-node", 1),
        ("vllm serve org/model --nnodes 0", "damaged", 1),
        ("\nvllm serve $(cat name)", "shell", 2),
        ("vllm serve org/model --seed $SEED", "shell", 1),
        ("cd /x && vllm serve org/model", "shell", 1),
        ("vllm serve org/model && touch /tmp/ran", "shell", 1),
        ("for n in 1 2; do\nvllm serve org/model\ndone", "shell", 1),
        (LAUNCHER.replace("  vllm", "  pip install x\n  vllm"), "shell", 10),
        ("vllm serve /models/mine", "host-path", 1),
        (LAUNCHER.replace("vllm/vllm-openai:v0.27.1", "my-build"), "local-image", 10),
        ("sglang serve --model-path org/model --disaggregation-mode prefill", "disaggregated", 1),
        (LAUNCHER[:-20], "damaged", 12),
        (LAUNCHER.replace("  depth: 2\n", ""), "damaged", 11),
        ("vllm serve org/model --max-model-len", "damaged", 1),
        ("vllm serve org/model --seed 1 ...", "damaged", 1),
        ("vllm serve org/model --hf-overrides \"{'a': 1}\"", "damaged", 1),
        (LAUNCHER.replace("depth: 2", "depth: '{depth}{depth}'"), "damaged", 10),
        (DEPLOYMENT.replace("\n  ", "\n").replace("    ", ""), "damaged", 1),
        (f"Before:\n{LAUNCHER}After:\n{LAUNCHER}", "several", 15),
        (f"{LAUNCHER}{LAUNCHER}", "several", 13),
        ("```\nvllm serve a/b\n```\nor\n```\nvllm serve a/c\n```", "several", 6),
        ("Nice weather today.", "unknown", 1),
        ("#" * (paste.MAX_BYTES + 1), "unknown", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause_and_the_line(text, why, line):
    result = modelrecipe("import", "-", input=text)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"-:{line}: cannot import ({why})")


def test_secrets_become_references_and_are_never_copied():
    text = f"HF_TOKEN={TOKEN} MY_KEY=abcdef123456 X={TOKEN} vllm serve a/b --api-key hunter2"
    result = modelrecipe("import", "-", input=text)
    assert not any(
        secret in result.stdout + result.stderr for secret in (TOKEN, "abcdef", "hunter2")
    )
    spec = yaml.safe_load(result.stdout)["spec"]
    assert (spec["tokenSecret"], spec["apiKeySecret"]) == (
        {"name": "hf-token"},
        {"name": "api-key"},
    )
    assert all("secretKeyRef" in value["valueFrom"] for value in spec["env"].values())


def test_different_models_do_not_merge(tmp_path):
    for name in ("llama-3", "qwen-3"):
        (tmp_path / name).write_text(LAUNCHER.replace("org/model", f"org/{name}"))
    assert "(several)" in modelrecipe("import", *tmp_path.iterdir()).stderr


@pytest.mark.parametrize(
    "text", [LAUNCHER, FAMILY, DEPLOYMENT, "vllm serve org/model \\\n  -tp 2\n"]
)
def test_no_way_of_saving_or_posting_changes_the_result(text):
    ways = [text.encode(encoding) for encoding in ("utf-8-sig", "utf-16")]
    ways += [text.replace("\n", ending) for ending in ("\r\n", "\r", "  \n")]
    ways += [text.rstrip(), text.replace(" ", "\u00a0"), "    " + text.replace("\n", "\n    ")]
    ways += [
        f"Here it is:\n\n```yaml\n{text}```\nHave fun: it works.",
        f"Here it is.\n\n{text}\nHave fun!",
    ]
    assert [imported(way) for way in ways] == [imported(text)] * len(ways)


SPECULATIONS = [{"method": method, "tokens": 4} for method in ("mtp", "ngram")]
SPECULATIONS += [
    {"method": m, "tokens": 2, "model": "org/draft"}
    for m in ("eagle3", "draft", "dflash", "dspark")
]
RECIPES = st.fixed_dictionaries(
    {
        "model": st.sampled_from(["org/model", "pvc://claim/a/b"]),
        "engine": st.sampled_from(["vllm", "sglang"]),
        "targets": st.sampled_from(["B200", "GB10", "H100-NVL"]).map(lambda gpu: [{"gpus": [gpu]}]),
    },
    optional={
        "revision": st.just("a" * 40),
        "serving": st.fixed_dictionaries(
            {},
            optional={
                "contextLength": st.integers(1, 10**6),
                "tensorParallel": st.sampled_from([2, 8]),
                "memoryFraction": st.sampled_from([0.5, 0.75]),
                "kvCacheDtype": st.just("fp8"),
                "prefixCaching": st.booleans(),
                "toolCallParser": st.just("llama3"),
                "chatTemplate": st.just("{{ messages }}\n$(x)"),
                "trustRemoteCode": st.booleans(),
            },
        ),
        "speculation": st.sampled_from(SPECULATIONS),
        "adapters": st.just([{"name": "a", "model": "org/lora"}, {"name": "b", "path": "l/b"}]),
        "args": st.fixed_dictionaries(
            {}, optional={"dtype": st.just("half"), "enable-lora": st.just(True)}
        ),
        "env": st.dictionaries(
            st.sampled_from("AB"), st.text("$(x) 1.y\"'", max_size=6) | st.integers()
        ),
        "apiKeySecret": st.just({"name": "key", "key": "k"}),
        "replicas": st.integers(2, 9),
    },
)


@given(RECIPES)
def test_importing_a_rendered_worker_gives_an_equivalent_recipe(spec):
    original = json.dumps(resource(**spec))
    rendered = modelrecipe("render", "--offline", "-", input=original)
    if rendered.exit_code:
        assert "UnsupportedByEngine" in rendered.stderr
        return
    again = modelrecipe("import", "-", input=rendered.stdout)
    before, after = worker_pod(original), worker_pod(again.stdout)
    first, second = before["containers"][0], after["containers"][0]
    assert meaning(spec["engine"], second["args"]) == meaning(spec["engine"], first["args"])
    assert all(first[key] == second[key] for key in ("image", "env", "resources"))
    assert before["affinity"]["nodeAffinity"] == after["affinity"]["nodeAffinity"]
    assert yaml.safe_load(again.stdout)["spec"].get("replicas") == spec.get("replicas")


@given(st.lists(st.text(" \t\n'\"\\$`#;a=-", max_size=8), max_size=5))
def test_the_splitter_undoes_quoting(words):
    assert shell.split(shlex.join(words), {}, 1)[0] == words


PIECES = [
    "'",
    '"',
    "\\\n",
    "\n",
    "{",
    "}",
    "{{",
    "$",
    "$(",
    "\u2013",
    "\u201c",
    "```\n",
    ": ",
    " ",
    "#",
    "|",
    "- ",
    "=",
    "&a ",
    "*a",
]
PIECES += [
    "\ncommand: |\n",
    "\nenv:\n",
    "docker run ",
    " --config ",
    " --lora-modules ",
    "vllm serve ",
]


@settings(max_examples=400)
@given(
    st.sampled_from(
        [LAUNCHER, FAMILY, DEPLOYMENT, "A=b docker run -e C vllm/vllm-openai a/b -tp 2"]
    ),
    st.lists(
        st.tuples(st.integers(0, 600), st.integers(0, 30), st.sampled_from(PIECES)), max_size=6
    ),
)
def test_damaged_text_is_imported_or_refused_but_crashes_nothing(text, edits):
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    assert modelrecipe("import", "-", input=text).exit_code in (0, 1)


@pytest.mark.timeout(120)
@pytest.mark.parametrize("piece", [*PIECES, "a", "a=b ", "-a\n", "${", "`", '\\"', "x\n", "\n#"])
def test_the_largest_input_of_any_one_piece_does_not_hang(piece):
    for head in ("", "vllm serve a/b ", "model: a/b\ndefaults:\ncommand: |\nvllm serve a/b "):
        with suppress(Refusal):
            formats.read((head + piece * paste.MAX_BYTES).encode()[: paste.MAX_BYTES], Choices())
