"""The RecipeBenchmark's spec."""

from math import prod
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from modelrecipe.api.base import Anything, Count, Json, Model, ObjectName, Switch, at_most, rules
from modelrecipe.api.recipe import GpuName
from modelrecipe.api.worker import Serving, VolumePath

# All evidence lives in status, and the API server stores 1.5 MiB an object.
MAX_CELLS = 256
MAX_RUNS = 1024

_TRACE_ALONE = "a trace has its own lengths: remove inputTokens, outputTokens, sharedPrefix and mix"
_ONE_SHARE_EACH = "mix needs one share for each of inputTokens"
_SYNTHETIC = ("inputTokens", "outputTokens", "sharedPrefix", "mix")

Tokens = Annotated[Count, Field(le=2**24)]
Positive = Annotated[float, Field(gt=0, le=1e9, strict=True)]


class SharedPrefix(Model):
    percent: Annotated[int, Field(ge=1, le=99, strict=True)]
    """The part of each prompt that other requests share."""
    count: Annotated[Count, Field(le=4096)] = 1
    """How many different prefixes there are."""


class Trace(Model):
    file: VolumePath
    """A mooncake trace, as pvc://claim/path."""
    expected_failures: Annotated[int, Field(ge=0, strict=True)] = 0
    """Requests that must fail, such as those beyond the context."""


class Workload(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                f"!has(self.trace) || !({' || '.join(f'has(self.{f})' for f in _SYNTHETIC)})",
                _TRACE_ALONE,
            ),
            (
                "!has(self.mix)"
                " || has(self.inputTokens) && size(self.mix) == size(self.inputTokens)",
                _ONE_SHARE_EACH,
            ),
        )
    )

    input_tokens: Annotated[list[Tokens], Field(min_length=1, max_length=32)] | None = None
    """The contexts to measure, as prompt lengths. Default 1024."""
    output_tokens: Annotated[Tokens, Field(ge=2)] | None = None
    """The length of each answer. Give the real one: short runs pick wrong winners. Default 512."""
    concurrency: (
        Annotated[list[Annotated[Count, Field(le=4096)]], Field(min_length=1, max_length=32)] | None
    ) = None
    """Requests in flight. Default 1."""
    shared_prefix: SharedPrefix | None = None
    """Prompts that start alike."""
    mix: Annotated[list[Positive], Field(max_length=32)] | None = None
    """Each context's share of your requests, for the best single setting. Default: equal."""
    trace: Trace | None = None
    """Replay this in place of synthetic prompts."""
    seconds: Annotated[Count, Field(le=3600)] = 30
    """About how long a synthetic run lasts. No request is cut short."""
    requests: Annotated[Count, Field(le=1_000_000)] | None = None
    """Requests a run. Default: as many as fill `seconds`, or the whole trace."""
    repeats: Annotated[Count, Field(le=10)] = 3
    """Runs a cell. A sweep repeats only where that may change the verdict."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.trace and not self.data().keys().isdisjoint(_SYNTHETIC):
            raise ValueError(_TRACE_ALONE)
        if self.mix is not None and len(self.mix) != len(self.input_tokens or ()):
            raise ValueError(_ONE_SHARE_EACH)
        return self


def _are_serving_values(choices: Json) -> Json:
    for field, value in ((field, value) for field, values in choices.items() for value in values):
        try:
            Serving.model_validate({field: value})
        except ValidationError as invalid:
            problem = invalid.errors()[0]
            is_unknown = problem["type"] == "extra_forbidden"
            cause = "serving has no such field" if is_unknown else problem["msg"].lower()
            raise ValueError(f"{field}: {cause}") from None
    return choices


Choices = Annotated[list[Anything], Field(min_length=1, max_length=16)]


class Sweep(Model):
    depths: (
        Annotated[list[Annotated[int, Field(ge=0, le=64, strict=True)]], Field(max_length=17)]
        | None
    ) = None
    """Values of speculation.tokens. Off is always among them."""
    serving: (
        Annotated[dict[str, Choices], at_most(4), AfterValidator(_are_serving_values)] | None
    ) = None
    """Values for any `serving` field, such as `tensorParallel: [1, 2]`."""
    goal: Literal["tokensPerUser", "tokensPerGPU"] = "tokensPerUser"
    """The speed that the verdict ranks by."""
    exhaustive: Switch = False
    """Run every cell and repeat, even those that cannot win."""


class Expected(Model):
    gpu: GpuName | None = None
    """Only on this GPU type."""
    input_tokens: Count | None = None
    """Only at this context."""
    concurrency: Count | None = None
    """Only at this concurrency."""
    tokens_per_gpu: Positive | None = Field(None, alias="tokensPerGPU")
    """At least this many tokens/s a GPU."""
    tokens_per_user: Positive | None = None
    """At least this many tokens/s a user."""
    first_token_ms: Positive | None = None
    """At most this median time to the first token."""
    inter_token_ms: Positive | None = None
    """At most this median time between tokens."""


class BenchmarkSpec(Model):
    recipe: ObjectName
    """A ModelRecipe of this namespace. Its spec is never changed."""
    workload: Workload = Field(default_factory=Workload)
    """The load."""
    sweep: Sweep | None = None
    """Variants to compare, each as a scratch recipe. Default: measure the running service."""
    simulated_acceptance: Annotated[float, Field(ge=1, le=65, strict=True)] | None = None
    """Force this acceptance length, on scratch recipes. Their answers are then not valid."""
    max_gpus: Annotated[Count, Field(le=4096)] | None = Field(None, alias="maxGPUs")
    """GPUs that scratch recipes may hold at once. Default: one variant at a time."""
    borrow_gpu: Switch = Field(False, alias="borrowGPU")
    """Pause the recipe's workers while scratch recipes run."""
    expect: Annotated[list[Expected], Field(max_length=64)] | None = None
    """Figures that the recipe's current settings must reach."""
    tolerance_percent: Annotated[float, Field(ge=0, le=99, strict=True)] = 10
    """How far a figure may fall short of `expect`."""
    on_recipe_change: Literal["MarkStale", "Measure"] = "MarkStale"
    """What a finished benchmark does once its evidence is of other settings."""

    @property
    def uses_scratch(self) -> bool:
        return self.sweep is not None or self.simulated_acceptance is not None

    @model_validator(mode="after")
    def _fits_in_status(self) -> Self:
        sweep, load = self.sweep or Sweep(), self.workload
        axes = [{0, *(sweep.depths or ())}, load.input_tokens or [1], load.concurrency or [1]]
        cells = prod(map(len, [*axes, *(sweep.serving or {}).values()]))
        if cells > MAX_CELLS or cells * load.repeats > MAX_RUNS:
            raise ValueError(
                f"the grid has {cells} cells and {cells * load.repeats} runs,"
                f" and the limits are {MAX_CELLS} and {MAX_RUNS}"
            )
        return self
