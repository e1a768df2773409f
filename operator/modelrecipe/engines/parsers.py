"""The reasoning and tool-call parsers that suit a model, by vLLM's names."""

import re

# A pattern for "model_type repository", then the two parsers. The first match wins.
_FAMILIES = (
    (r"^qwen3_[56]", "qwen3", "qwen3_coder"),
    (r"^qwen3\S* .*coder", None, "qwen3_coder"),
    (r"^qwen3\S* .*(embedding|reranker)", None, None),
    (r"^qwen3\S* .*instruct", None, "hermes"),
    (r"^qwen3", "qwen3", "hermes"),
    (r"deepseek-r1", "deepseek_r1", None),
    (r"^qwen2", None, "hermes"),
    (r"^nemotron_h .*nemotron-3", "nemotron_v3", "qwen3_coder"),
    (r"^deepseek_v4", "deepseek_v4", "deepseek_v4"),
    (r"^deepseek_v32", "deepseek_v3", "deepseek_v32"),
    (r"kimi-k2", "kimi_k2", "kimi_k2"),
    (r"^deepseek_v3 .*v3\.1", "deepseek_v3", "deepseek_v31"),
    (r"^deepseek_v3", None, "deepseek_v3"),
    (r"^gpt_oss", "openai_gptoss", "openai"),
    (r"^minimax_m2", "minimax_m2", "minimax_m2"),
    (r"^glm.*glm-4\.[56]", "glm45", "glm45"),
    (r"^glm(4_moe|_moe)", "glm45", "glm47"),
    (r"^gemma4", "gemma4", "gemma4"),
    (r"^llama .*llama-3\.[1-3].*instruct", None, "llama3_json"),
)


def parsers_for(model_type: str, repository: str) -> tuple[str | None, str | None]:
    subject = f"{model_type} {repository}".lower()
    found = ((first, second) for pattern, first, second in _FAMILIES if re.search(pattern, subject))
    return next(found, (None, None))
