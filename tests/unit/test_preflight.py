"""Each kind of mistake is caught at its field, and what may be right is not refused."""

# ruff: noqa: E501 (one case a line)

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from modelrecipe.api.findings import field_name
from modelrecipe.api.reasons import Reason
from modelrecipe.hub.facts import AdapterFacts, Problem
from modelrecipe.render.worker import freeze
from standin.models import LLAMA, QWEN, facts
from unit.support import flags, settings

SGLANG = {"engine": "sglang", "engineVersion": "0.5.16"}
MTP = {"speculation": {"method": "mtp"}, "facts": facts(QWEN)}
LORA = facts(QWEN, adapters={"loras/a": AdapterFacts(size=10**8, rank=48, modules=["q_proj"])})
ADAPTER = {"adapters": [{"name": "a", "path": "loras/a"}], "facts": LORA}
DRAFT = {"others": {"org/draft": facts(weights=1e9)}}
SIDECAR = {"name": "s", "image": "i"}


def problem(reason):
    return Problem(reason, "message", "fix")


ERRORS = [
    ({"args": {"max-num-sequences": 4}}, "UnknownFlag", "args.max-num-sequences", "max-num-seqs"),
    ({"args": {"--port 80": True}}, "UnknownFlag", "args.--port 80", "after the colon"),
    ({"args": {"mamba-cache-mode": "align"}}, "RemovedFlag", "args.mamba-cache-mode", "0.27.1). Remove it"),
    ({"engine": "sglang", "args": {"cuda-graph-max-bs": 8}}, "RemovedFlag", "args.cuda-graph-max-bs", "cuda-graph-max-bs-decode"),
    ({"engine": "sglang", "args": {"enable-dp-attention": True}}, "RemovedFlag", "args.enable-dp-attention", "attn-dp-size"),
    ({"serving": {"toolCallParser": "qwen3-coder"}}, "InvalidValue", "serving.toolCallParser", "qwen3_coder"),
    (SGLANG | {"args": {"attention-backend": "flash-infer"}}, "InvalidValue", "args.attention-backend", "flashinfer"),
    ({"args": {"enforce-eager": "true"}}, "InvalidValue", "args.enforce-eager", "switch"),
    ({"args": {"seed": True}}, "InvalidValue", "args.seed", "needs a value"),
    ({"args": {"seed": "abc"}}, "InvalidValue", "args.seed", "whole number"),
    ({"args": {"cpu-offload-params": ["a", "--api-key"]}}, "InvalidValue", "args.cpu-offload-params", "flags"),
    ({"args": {"\u2013enforce-eager": True}}, "PastedCharacters", "args.\u2013enforce-eager", "en dash"),
    ({"args": {"hf-overrides": "{\u201ca\u201d: 1}"}}, "PastedCharacters", "args.hf-overrides", "quotation"),
    ({"serving": {"tensorParallel": 2}, "args": {"-tp": 2}}, "FlagConflict", "args.-tp", "serving.tensorParallel"),
    (SGLANG | {"serving": {"tensorParallel": 2}, "args": {"tp": 2}}, "FlagConflict", "args.tp", "serving.tensorParallel"),
    ({"serving": {"prefixCaching": True}, "args": {"no_enable_prefix_caching": True}}, "FlagConflict", "args.no_enable_prefix_caching", "prefixCaching"),
    ({"args": {"port": 1}}, "FlagConflict", "args.port", "frontend"),
    ({"args": {"speculative-config.method": "mtp"}}, "FlagConflict", "args.speculative-config.method", "speculation"),
    ({"args": {"api-key": "sk"}}, "FlagConflict", "args.api-key", "apiKeySecret"),
    ({"env": {"HF_TOKEN": "hf_x"}}, "SecretInRecipe", "env.HF_TOKEN", "tokenSecret"),
    ({"facts": problem(Reason.REPOSITORY_NOT_FOUND)}, "RepositoryNotFound", "model", "message"),
    ({"facts": problem(Reason.REVISION_NOT_FOUND)}, "RevisionNotFound", "revision", "message"),
    ({"facts": problem(Reason.ACCESS_DENIED)}, "AccessDenied", "model", "message"),
    ({"facts": facts(loadable=False)}, "NoWeights", "model", "safetensors"),
    ({"gpu": "L4", "facts": facts(weights=15e9), "serving": {"memoryFraction": 0.9}}, "DoesNotFit", "serving.contextLength", "weights 14.0 GiB + one sequence of 131072 tokens 16.0 GiB + activations (assumed) 4.0 GiB = 34.0 GiB a GPU, but 0.90 of L4's 22.5 GiB is 20.2 GiB. It would fit with serving.contextLength 18432"),
    ({"gpu": "L40S", "facts": facts(QWEN, 72e9)}, "DoesNotFit", "model", "2 times the serving.tensorParallel"),
    ({"gpu": "L4", "args": {"max-model-len": "128K"}}, "DoesNotFit", "serving.contextLength", "131072"),
    ({"serving": {"contextLength": 200_000}}, "ContextTooLong", "serving.contextLength", "131072"),
    ({"serving": {"tensorParallel": 3}}, "ParallelSize", "serving.tensorParallel", "1, 2, 4, 8, 16"),
    ({"serving": {"tensorParallel": 4}, "gpuCount": 2}, "ParallelSize", "gpuCount", "4 GPUs"),
    ({"gpu": "B70", "facts": facts(QWEN, 1e9, quantization="nvfp4")}, "QuantizationUnsupported", "model", "nvfp4"),
    (MTP | {"facts": facts(QWEN, mtp=False)}, "NoMtpTensors", "speculation.method", "no MTP tensors"),
    (SGLANG | {"speculation": {"method": "EAGLE"}}, "NoMtpTensors", "speculation.method", "no MTP tensors"),
    ({"speculation": {"method": "eagle3"}}, "DraftModel", "speculation.model", "needs a draft"),
    ({"speculation": {"method": "draft", "model": "org/draft"}, "others": {"org/draft": facts(QWEN, 1e9)}}, "DraftModel", "speculation.model", "vocabulary"),
    (DRAFT | {"engineVersion": "0.23.0", "speculation": {"method": "dspark", "model": "org/draft"}}, "UnsupportedByEngine", "speculation.method", "0.26.0"),
    (SGLANG | MTP | ADAPTER, "UnsupportedByEngine", "speculation.method", "0.5.19"),
    (SGLANG | MTP | {"args": {"attention-backend": "trtllm_mha", "speculative-eagle-topk": 4}}, "UnsupportedByEngine", "speculation.method", "top-k"),
    (SGLANG | {"servedNames": ["a:b"]}, "UnsupportedByEngine", "servedNames", "colon"),
    ({"serving": {"chatTemplate": "\n{% for m in messages %}"}}, "InvalidChatTemplate", "serving.chatTemplate", "line 2"),
    ({"serving": {"chatTemplate": "fixed.jinja"}}, "InvalidChatTemplate", "serving.chatTemplate", "Add it to files"),
    ({"serving": {"chatTemplate": "{{" + "(" * 5000}}, "InvalidChatTemplate", "serving.chatTemplate", "nested"),
    ({"env": {"SGLANG_SIMULATE_ACC_LEN": 3.3}}, "SimulatedAcceptance", "env.SGLANG_SIMULATE_ACC_LEN", "wrong"),
    (MTP | {"speculation": {"options": {"rejection_sample_method": "synthetic"}}}, "SimulatedAcceptance", "speculation.options.rejection_sample_method", "wrong"),
    (ADAPTER | {"adapters": [{"name": "a", "path": "lora/a"}]}, "AdapterNotFound", "adapters[0].path", "loras/a"),
    ({"cache": {"size": "10Gi"}}, "CacheTooSmall", "cache.size", "16000000000 bytes"),
    ({"pod": {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}}, "PodNotAllowed", "pod.volumes[0].hostPath", "hostPath"),
    ({"pod": {"containers": [SIDECAR | {"securityContext": {"privileged": True}}]}}, "PodNotAllowed", "pod.containers[0].securityContext.privileged", "privileged"),
    ({"pod": {"containers": [SIDECAR | {"ports": [{"hostPort": 80}]}]}}, "PodNotAllowed", "pod.containers[0].ports", "host port"),
    ({"pod": {"labels": {"modelrecipe.dev/recipe": "other"}}}, "InvalidField", "pod.labels.modelrecipe.dev/recipe", "operator's"),
    ({"pod": {"containers": [SIDECAR]}, "frontend": {"port": 1}, "apiKeySecret": {"name": "k"}}, "PodNotAllowed", "frontend.port", "checksApiKey"),
]  # fmt: skip

WARNINGS = [
    ({"engineVersion": "0.30.0", "args": {"brand-new": 1}}, {"UnknownEngineVersion", "UnknownFlag"}),
    ({"image": "vllm/vllm-openai:nightly"}, {"UnknownEngineVersion"}),
    ({"image": "nvcr.io/nvidia/vllm:26.01-py3"}, {"UnknownEngineVersion"}),
    ({"gpu": "NVIDIA-GeForce-RTX-5090"}, {"UnknownGpu"}),
    ({"facts": facts({"model_type": "new"})}, {"UnknownArchitecture"}),
    ({"gpu": "H200", "facts": facts(quantization="nvfp4")}, {"QuantizationEmulated"}),
    ({"facts": LORA}, {"AdaptersNotLoaded"}),
    ({"gpu": "GB10", "serving": {"memoryFraction": 0.9}}, {"HighMemoryShare"}),
    (MTP | {"facts": facts(QWEN, mtp=None)}, {"NoMtpTensors"}),
    ({"model": "pvc://claim/model"}, {"FactsUnavailable"}),
    (SGLANG | {"gpu": "L4"}, {"TightFit"}),  # SGLang starts, with less context
    ({"gpu": "L4", "serving": {"tensorParallel": 1}, "args": {"dcp": 2}}, {"TightFit"}),
    ({"gpu": "L4", "args": {"cpu-offload-gb": 16}}, {"TightFit"}),
    ({"args": {"enable-prefix-caching": False}}, {"AmbiguousValue"}),
    (SGLANG | {"serving": {"textOnly": True}}, {"UnsupportedByEngine"}),
    ({"serving": {"toolCallParser": "mine"}, "args": {"tool-parser-plugin": "/files/p.py"}}, {"InvalidValue"}),
    ({}, set()),
    ({"image": "mirror.example/vllm/vllm-openai:v0.27.1-cu129"}, set()),
    ({"serving": {"contextLength": 200_000}, "env": {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}}, set()),
    ({"serving": {"chatTemplate": "{% generation %}{{ x | unknown }}{% endgeneration %}"}}, set()),
    ({"env": {"GREETING": "Well \u2014 it\u2019s prose"}}, set()),
    ({"gpu": "L4", "serving": {"contextLength": 8192}}, set()),
    (MTP | ADAPTER | {"engine": "sglang"}, set()),
    ({"speculation": {"method": "mtp", "tokens": 0}}, set()),
    ({"pod": {"volumes": [{"name": "v", "hostPath": {}}]}, "installation": {"allowPrivilegedPods": True}}, set()),
]  # fmt: skip


@pytest.mark.parametrize(("spec", "code", "field", "text"), ERRORS)
def test_errors(spec, code, field, text):
    (finding,) = settings(**spec).errors
    place = field_name(finding.path).replace("targets[0].", "")
    assert (finding.code, place) == (code, f"spec.{field}")
    assert text in str(finding)


@pytest.mark.parametrize(("spec", "codes"), WARNINGS)
def test_what_is_not_sure_to_fail_is_at_most_a_warning(spec, codes):
    resolved = settings(**spec)
    assert ({finding.code for finding in resolved.findings}, resolved.errors) == (codes, [])


def test_all_findings_come_at_once_each_where_it_was_written():
    target = {"gpus": ["L4"], "args": {"bad-two": 1}, "serving": {"tensorParallel": 3}}
    found = settings(args={"bad-one": 1}, serving={"kvCacheDtype": "fp7"}, targets=[target]).errors
    assert {field_name(finding.path) for finding in found} >= {
        "spec.args.bad-one",
        "spec.serving.kvCacheDtype",
        "spec.targets[0].args.bad-two",
        "spec.targets[0].serving.tensorParallel",
    }


def test_what_the_fix_suggests_does_fit():
    assert (
        settings(
            "L4", facts(weights=15e9), serving={"memoryFraction": 0.9, "contextLength": 18432}
        ).findings
        == []
    )


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_unset_share_on_a_gb10_follows_from_the_fit(engine):
    small, large = (settings("GB10", facts(QWEN, size), engine=engine) for size in (20e9, 80e9))
    assert small.memory_fraction < 0.55 < large.memory_fraction <= 0.8
    assert str(small.memory_fraction) in flags(small.command).values()
    assert small.findings == large.findings == []


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)
FLAGS = ["tp", "max-model-len", "max-lora-rank", "kv-cache-dtype", "gpu-memory-utilization", "dp"]
FLAGS += [
    "mem-fraction-static",
    "context-length",
    "quantization",
    "attention-backend",
    "",
    "-",
    "a.b",
]


@given(
    engine=st.sampled_from(["vllm", "sglang"]),
    gpu=st.sampled_from(["L4", "GB10", "cpu"]),
    args=st.dictionaries(st.sampled_from(FLAGS), ANY, max_size=4),
    config=st.dictionaries(
        st.sampled_from([*LLAMA, "rope_scaling", "layer_types", "text_config"]), ANY, max_size=3
    ),
)
@example(engine="vllm", gpu="L4", args={}, config={"num_hidden_layers": ""})
@example(engine="vllm", gpu="L4", args={}, config={"num_hidden_layers": [0], "head_dim": 1e999})
@example(engine="sglang", gpu="L4", args={}, config={"num_hidden_layers": 10**400})
@example(engine="sglang", gpu="L4", args={}, config={"rope_scaling": 2})
def test_no_flag_and_no_config_crashes_the_preflight(engine, gpu, args, config):
    resolved = settings(
        gpu, facts(LLAMA | config), engine=engine, args=args, serving={"contextLength": 10**6}
    )
    assert all(isinstance(word, str) for word in resolved.command)
    assert resolved.errors or freeze(resolved, "claim", [], {}).id
