"""Worker settings: what may stand both in `spec` and in a target."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from modelrecipe.api.base import (
    DNS_LABEL,
    Anything,
    Count,
    DataKey,
    Model,
    ObjectName,
    Quantity,
    Switch,
    Word,
    at_most,
    rules,
)
from modelrecipe.api.pod import Pod

VOLUME_SCHEME = "pvc://"

# No segment starts with a dot, so no path leaves its volume.
_SEGMENT = r"[A-Za-z0-9_][-A-Za-z0-9_.+@=]*"
_REPOSITORY = r"([A-Za-z0-9_][-A-Za-z0-9_.]*/)?[A-Za-z0-9_][-A-Za-z0-9_.]*"

_CLAIM = rf"{VOLUME_SCHEME}{DNS_LABEL}(\.{DNS_LABEL})*"
Source = Annotated[
    str, Field(pattern=rf"^({_REPOSITORY}|{_CLAIM}(/{_SEGMENT})*/?)$", max_length=512)
]
VolumePath = Annotated[str, Field(pattern=rf"^{_CLAIM}(/{_SEGMENT})+$", max_length=512)]
Revision = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][-A-Za-z0-9_./+]*$", max_length=255)]
EngineVersion = Annotated[str, Field(pattern=r"^v?[0-9]+\.[0-9]+\.[0-9]+[-.\w]*$", max_length=64)]


def _is_variable(value: Any) -> Any:
    reference = isinstance(value, dict) and set(value) == {"valueFrom"}
    if not (reference or isinstance(value, str | int | float)):
        raise ValueError("give a text, a number, true, false or {valueFrom: ...}")
    return value


def _is_file(value: Any) -> Any:
    reference = isinstance(value, dict) and set(value) == {"configMap", "key"}
    if not all(isinstance(text, str) for text in (value.values() if reference else [value])):
        raise ValueError("give the file's text, or {configMap: NAME, key: KEY}")
    return value


Environment = Annotated[
    dict[
        Annotated[str, Field(pattern=r"^[A-Za-z_][-A-Za-z0-9_.]*$")],
        Annotated[Anything, AfterValidator(_is_variable)],
    ],
    Field(max_length=256),
    at_most(64),
]
Files = Annotated[
    dict[DataKey, Annotated[Anything, AfterValidator(_is_file)]], Field(max_length=64)
]


class Serving(Model):
    context_length: Count | None = None
    """Longest sequence in tokens. Default: the model's own limit."""
    max_sequences: Count | None = None
    """Sequences that run at once."""
    max_batch_tokens: Count | None = None
    """Prompt tokens in one batch."""
    tensor_parallel: Annotated[Count, Field(le=1024)] | None = None
    """GPUs that share each layer. Default 1."""
    memory_fraction: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None
    """Share of GPU memory for the engine. vLLM counts activations inside it, SGLang outside."""
    kv_cache_dtype: Word | None = None
    """KV cache type, such as fp8 or bfloat16."""
    prefix_caching: Switch | None = None
    """Reuse the KV cache of shared prompt prefixes."""
    reasoning_parser: Word | None = None
    """Parser that separates reasoning from the answer, by either engine's name for it."""
    tool_call_parser: Word | None = None
    """Parser of tool calls, by either engine's name for it."""
    chat_template: Annotated[str, Field(min_length=1, max_length=200_000)] | None = None
    """The name of an entry of `files`, a path in the image, or Jinja text."""
    text_only: Switch | None = None
    """Leave a multimodal model's vision tower unloaded."""
    trust_remote_code: Switch | None = None
    """Run the Python code in the model's repository."""


class Speculation(Model):
    method: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=64)] | None = None
    """mtp, eagle3, dspark, dflash, draft, ngram, or the engine's own name. Default mtp."""
    tokens: Annotated[int, Field(ge=0, le=64, strict=True)] | None = None
    """Tokens drafted a step; 0 turns speculation off. Default 3; on SGLang, a DFlash or DSpark
    draft's own block size."""
    model: Source | None = None
    """The draft model: a Hub repository or pvc://claim/path."""
    revision: Revision | None = None
    """Branch, tag or commit of the draft model."""
    options: Annotated[dict[str, Anything], Field(max_length=64), at_most(16)] | None = None
    """More keys of vLLM's --speculative-config, or SGLang's --speculative-KEY flags."""


class Adapter(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.path) || has(self.model)", "an adapter needs a path or a model")
        )
    )

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][-A-Za-z0-9_./]*$", max_length=128)]
    """The name that requests use."""
    path: Annotated[str, Field(pattern=rf"^{_SEGMENT}(/{_SEGMENT})*/?$", max_length=255)] | None = (
        None
    )
    """The adapter's folder, in the model's repository or in its own."""
    model: Source | None = None
    """The adapter's own Hub repository, or pvc://claim/path."""
    revision: Revision | None = None
    """Branch, tag or commit of the adapter's own repository."""

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if not (self.path or self.model):
            raise ValueError("an adapter needs a path or a model")
        return self


class Cache(Model):
    storage_class_name: ObjectName | None = None
    """Class of the cache volume. Default: the cluster's."""
    size: Quantity | None = None
    """Size of the cache volume. Default: twice the files, and room for compile caches."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] | None = None
    """Default: ReadWriteMany for known file-system provisioners, else ReadWriteOnce."""
    claim_name: ObjectName | None = None
    """An existing claim to share, in place of the recipe's own."""
    retain: Switch | None = None
    """Keep the volume when the recipe is deleted. Default true."""


class Worker(Model):
    model: Source | None = None
    """A Hub repository such as Qwen/Qwen3.6-35B-A3B-FP8, or pvc://claim/path."""
    revision: Revision | None = None
    """Branch, tag or commit. The commit stays pinned until this or the model changes."""
    engine: Literal["vllm", "sglang"] | None = None
    """The inference engine. Default vllm."""
    engine_version: EngineVersion | None = None
    """Picks the flags and the makers' image. Default: the newest with a flag catalogue."""
    image: Annotated[str, Field(pattern=r"^[!-~]+$", max_length=512)] | None = None
    """Another engine image. The version is read from its tag unless engineVersion is set."""
    gpu_count: Annotated[Count, Field(le=1024)] | None = None
    """GPUs a pod. Default: from the parallel sizes."""
    nodes: Annotated[Count, Field(le=256)] | None = None
    """Machines a replica; the parallel sizes count the GPUs of all. Above 1 it takes
    LeaderWorkerSet and a ReadWriteMany cache. Default 1."""
    serving: Serving | None = None
    """Common settings under neutral names, translated for the engine and its version."""
    speculation: Speculation | None = None
    """Speculative decoding."""
    adapters: (
        Annotated[
            list[Adapter],
            Field(
                max_length=128,
                json_schema_extra={
                    "x-kubernetes-list-type": "map",
                    "x-kubernetes-list-map-keys": ["name"],
                },
            ),
        ]
        | None
    ) = None
    """LoRA adapters to load."""
    args: Annotated[dict[str, Anything], Field(max_length=256), at_most(16)] | None = None
    """Any other engine flag: true for a switch, false to leave out, a list for several values,
    a map for JSON."""
    env: Environment | None = None
    """Variables of the engine: a scalar, or {valueFrom: ...}."""
    files: Files | None = None
    """Files mounted at /files/NAME: inline text, or {configMap, key}."""
    cache: Cache | None = None
    """The volume that holds the weights."""
    pod: Annotated[Pod, at_most(64)] | None = None
    """The worker pod."""
