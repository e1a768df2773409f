"""What NVIDIA Dynamo 1.4.0 holds, and what it calls things."""

VERSION = "1.4.0"
ENGINE_VERSIONS = {"sglang": "0.5.16", "vllm": "0.26.0"}

_SHARED = (
    "deepseek_v3",
    "deepseek_v3_1",
    "deepseek_v3_2",
    "deepseek_v4",
    "gemma4",
    "inkling",
    "kimi_k3",
    "minimax_m2",
    "minimax_m3",
    "mistral",
)
# Dynamo's name for each parser, and the engines' other names for it, vLLM's first.
PARSERS: dict[str, dict[str, tuple[str, ...]]] = {
    "reasoning_parser": {
        **dict.fromkeys(
            (*_SHARED, "deepseek_r1", "glm45", "granite", "kimi", "qwen3", "step3"), ()
        ),
        "gpt_oss": ("openai_gptoss", "gpt-oss"),
        "kimi_k25": ("kimi_k2",),
        "minimax_append_think": ("minimax_m2_append_think",),
        "nemotron_nano": ("nemotron_v3", "nemotron_3"),
        "nemotron3": ("nemotron_v3",),
    },
    "tool_call_parser": {
        **dict.fromkeys((*_SHARED, "glm47", "hermes", "jamba", "kimi_k2", "pythonic"), ()),
        "harmony": ("openai", "gpt-oss"),
        "llama3_json": ("llama3_json", "llama3"),
        "phi4": ("phi4_mini_json",),
        "qwen25": ("qwen25", "qwen"),
        "qwen3_coder": ("qwen3_coder", "qwen3_xml"),
        "nemotron_nano": ("qwen3_coder",),
    },
}


def image(engine: str) -> str:
    return f"nvcr.io/nvidia/ai-dynamo/{engine}-runtime:{VERSION}"


def parser_in_dynamo(kind: str, name: str) -> str | None:
    def bare(spelling: str) -> str:
        return spelling.replace("-", "").replace("_", "")

    known = PARSERS[kind].items()
    return next((own for own, others in known if bare(name) in map(bare, (own, *others))), None)


def parser_in_engines(kind: str, name: str) -> str:
    return next(iter(PARSERS[kind].get(name, ())), name)
