"""What the rest of the program needs to know of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from modelrecipe.api.base import Json
from modelrecipe.api.findings import Finding, Path
from modelrecipe.api.installation import Gpu
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import Serving
from modelrecipe.engines.catalogue import Release

DRAIN_SECONDS = 300
# LeaderWorkerSet sets these variables in every container.
RANK, LEADER = "$(LWS_WORKER_INDEX)", "$(LWS_LEADER_ADDRESS)"
GROUP_PORT = 29500
METHODS = ("mtp", "eagle3", "dspark", "dflash", "draft", "ngram")

# The same parser under its names in vLLM and SGLang.
_PARSER_NAMES = (
    ("nemotron_v3", "nemotron_3"),
    ("deepseek_r1", "deepseek-r1"),
    ("deepseek_v3", "deepseek-v3", "deepseekv3"),
    ("deepseek_v31", "deepseekv31"),
    ("deepseek_v32", "deepseekv32"),
    ("deepseek_v4", "deepseek-v4", "deepseekv4"),
    ("openai_gptoss", "openai", "gpt-oss"),
    ("minimax_m2", "minimax-m2", "minimax"),
    ("llama3_json", "llama3"),
    ("qwen3_xml", "qwen3_coder"),
    ("glm45", "glm"),
    ("qwen25", "qwen"),
)
_SYNONYMS = {
    "reasoning_parser": _PARSER_NAMES,
    "tool_call_parser": _PARSER_NAMES,
    "kv_cache_dtype": (("fp8", "fp8_e4m3"), ("bf16", "bfloat16")),
}

# A pattern in the engine's log, what it means, and what to do.
Signature = tuple[str, Reason, str]
# Values of the final command, by the parser's `dest`.
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Flag:
    name: str
    value: Any
    path: Path = ()
    origin: Literal["operator", "field", "derived", "args"] = "derived"
    """Only a derived flag gives way to `args`."""


@dataclass(frozen=True)
class Drafting:
    method: str
    tokens: int
    folder: str | None
    options: Json
    is_depth_stated: bool
    simulated_length: float | None = None

    def __str__(self) -> str:
        return f"{self.method}:{self.tokens}" if self.is_depth_stated else self.method


@dataclass(frozen=True)
class Setup:
    """A worker's settings, with every model turned into a folder."""

    release: Release
    gpu: Gpu
    folder: str
    names: list[str]
    serving: Serving
    drafting: Drafting | None
    adapters: dict[str, str]
    adapter_rank: int | None
    has_api_key: bool
    architecture: str | None
    is_hybrid: bool


@dataclass(frozen=True)
class Parallel:
    tensor: int
    pipeline: int
    gpus: int
    weight_shards: int
    """How many GPUs share one copy of the weights."""
    attention: int
    """How many GPUs share the attention heads."""


@dataclass(frozen=True)
class Memory:
    default_fraction: float
    overhead: int
    """Activations and graphs that the engine counts inside the fraction. An assumption."""
    state_slots: int
    """Recurrent states that one running sequence holds."""
    adapter_slots: int
    shortens_context: bool
    """It starts with less context, where another engine would refuse."""


@dataclass(frozen=True)
class Metrics:
    """Names of Prometheus series."""

    generated: str
    running: str
    queued: str
    kv_use: str
    prompted: str
    cached: str
    drafts: str
    drafted: str | None = None
    accepted: str | None = None
    accepted_by_position: str | None = None
    accept_length: str | None = None
    accept_rate: str | None = None


def number(values: Values, dest: str, default: int = 1) -> int:
    value = str(values.get(dest))
    return max(1, int(value)) if value.isdecimal() else default


class Engine(ABC):
    name: ClassVar[str]
    images: ClassVar[dict[str, str]]
    """By GPU vendor, with a place for the version."""
    serving_flags: ClassVar[dict[str, str]]
    """The `serving` fields that are one flag with the same value."""
    reserved: ClassVar[dict[str, str]]
    """Flags that `args` may not hold, and the field to use."""
    method_names: ClassVar[dict[str, str]]
    """The engine's name for each neutral speculation method."""
    long_context_variable: ClassVar[str]
    signatures: ClassVar[tuple[Signature, ...]]
    metrics: ClassVar[Metrics]
    launch: ClassVar[Json]
    """How the launcher hands over the API key, and where it finds the engine's facts."""

    @abstractmethod
    def command(self, setup: Setup) -> list[str]: ...

    @abstractmethod
    def flags(self, setup: Setup) -> Iterator[Flag]: ...

    @abstractmethod
    def group_arguments(self, nodes: int, is_leader: bool) -> list[str]:
        """What joins a pod to its group. The kubelet fills the variables in."""

    @abstractmethod
    def environment(self, setup: Setup) -> dict[str, str]: ...

    @abstractmethod
    def refusals(self, setup: Setup, values: Values) -> Iterator[Finding]:
        """Combinations that the version refuses or ignores."""

    @abstractmethod
    def parallel(self, values: Values) -> Parallel: ...

    @abstractmethod
    def memory(self, setup: Setup, values: Values) -> Memory: ...

    @abstractmethod
    def adapter_model(self, served: str, adapter: str) -> str:
        """The `model` of a request for an adapter."""

    def neutral_method(self, method: str, has_draft: bool) -> str:
        by_own_name = {own.lower(): neutral for neutral, own in self.method_names.items()}
        lowered = method.lower()
        if lowered in METHODS:
            return lowered
        return "mtp" if lowered.endswith(("_mtp", "nextn")) else by_own_name.get(lowered, method)

    def serving_value(self, release: Release, values: Values, field: str) -> Any:
        """A `serving` field as the command has it, be it from the field or from `args`."""
        return values.get(release.options[self.serving_flags[field]].dest)

    def _serving(self, setup: Setup) -> Iterator[Flag]:
        for field, flag in self.serving_flags.items():
            if (value := getattr(setup.serving, field)) is None:
                continue
            choices = setup.release.options[flag].choices
            if value not in choices:
                group = next((g for g in _SYNONYMS.get(field, ()) if value in g), ())
                value = next((synonym for synonym in group if synonym in choices), value)
            yield Flag(flag, value, serving_path(field), "field")


def serving_path(field: str) -> Path:
    return ("serving", Serving.model_fields[field].alias or field)
