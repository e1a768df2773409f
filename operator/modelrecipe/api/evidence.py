"""The RecipeBenchmark's status: its evidence, and the verdict drawn from it."""

from typing import Literal

from pydantic import Field

from modelrecipe.api.base import FreeObject, Stored
from modelrecipe.api.status import Condition

State = Literal["Measured", "SpeedOnly", "Quarantined", "Untested", "Failed"]
BenchmarkPhase = Literal["Waiting", "Running", "Complete", "Missed", "Stale", "Failed"]


class Speeds(Stored):
    tokens_per_gpu: float = Field(alias="tokensPerGPU")
    """AIPerf's output_token_throughput, over the GPUs."""
    tokens_per_user: float
    """Its mean output_token_throughput_per_user."""
    first_token_ms: float
    """Its median time_to_first_token."""
    inter_token_ms: float
    """Its median inter_token_latency."""
    accept_length: float | None = None
    """Tokens a step, the model's own included, by the engine's counters."""
    accept_rate: float | None = None
    """Accepted over drafted tokens."""
    accept_by_position: list[float] | None = None
    """Accepted over drafts, at each position. Only vLLM counts these."""
    cache_hit_rate: float | None = None
    """Prompt tokens that came from the prefix cache."""


class Run(Speeds):
    requests: int
    """Requests that passed."""
    failures: int
    """Requests that failed."""
    seconds: float
    """AIPerf's benchmark_duration."""
    drafts: int | None = None
    """Drafts counted. Unset where the engine showed no counters."""
    raw: str
    """The folder of AIPerf's own files, below status.rawOutput."""


class Cell(Stored):
    variant: str
    """The variant's id."""
    load: str
    """Stands for the workload at this point, and for AIPerf's image."""
    input_tokens: int | None = None
    """The context. Unset for a trace."""
    output_tokens: int | None = None
    """The length of each answer."""
    concurrency: int
    """Requests in flight."""
    state: State = "Untested"
    """What the figures are worth."""
    message: str | None = None
    """Why it is not Measured, or what to know of it."""
    failure: str | None = None
    """Why a run failed."""
    stale: bool | None = None
    """It is of a variant or workload that the benchmark and its recipe no longer describe."""
    simulated: bool | None = None
    """Acceptance was forced."""
    mean: Speeds | None = None
    """The mean over the runs."""
    spread_percent: float | None = None
    """The standard deviation of the goal's speed over the runs."""
    runs: list[Run] | None = None
    """Each repeat."""


class Identity(Stored):
    weights: list[str]
    """Each model as REPOSITORY@COMMIT, or its pvc:// path."""
    engine: str
    """The engine and its version."""
    image: str
    """The engine's image."""
    gpu: str
    """The GPU type."""
    gpus: int
    """GPUs of all replicas. A replica on the CPU counts as one."""
    router: str | None = None
    """What spread the requests."""
    simulated_acceptance: float | None = None
    """The forced acceptance length."""


class Variant(Stored):
    id: str
    """A digest of the identity and of every setting that shapes the worker."""
    label: str
    """Its name in reports."""
    depth: int
    """Tokens drafted a step."""
    serving: FreeObject | None = None
    """Its values of the swept fields."""
    current: bool | None = None
    """The recipe has these settings now."""
    identity: Identity
    """What ran."""
    revision: str | None = None
    """The revision that ran."""
    checks: Literal["Passed", "Unchecked", "Wrong"] | None = None
    """What the launcher made of its answers."""
    message: str | None = None
    """The wrong answer, or why it did not run."""
    failed: bool | None = None
    """It did not start, or stopped."""
    done: bool | None = None
    """It needs no more runs."""


class Best(Stored):
    input_tokens: int | None = None
    """The context."""
    concurrency: int | None = None
    """Requests in flight."""
    variant: str
    """The fastest variant's id."""
    label: str
    """Its name."""
    depth: int
    """Its depth."""
    speed: float
    """Tokens/s, by the goal."""
    over_off_percent: float | None = None
    """Its gain over the same settings without speculation."""
    beats_off: bool | None = None
    """False: no real difference."""
    over_current_percent: float | None = None
    """Its gain over the recipe's current settings."""
    beats_current: bool | None = None
    """False: no real difference."""


class Verdict(Stored):
    summary: str
    """One sentence."""
    simulated: bool | None = None
    """Acceptance was forced."""
    overall: Best | None = None
    """The best single variant for the mix."""
    by_load: list[Best]
    """The best variant at each context and concurrency."""


class BenchmarkStatus(Stored):
    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    phase: BenchmarkPhase | None = None
    """A summary for people. Programs should read the conditions."""
    conditions: list[Condition] | None = None
    """Ready holds once all is measured, is of today's settings, and meets `expect`."""
    progress: str | None = None
    """Cells that are settled, of all."""
    finished_at: str | None = None
    """When the last run ended."""
    aborted: str | None = None
    """Why it ended early."""
    raw_output: str | None = None
    """Where AIPerf's own files are kept, as pvc://claim/path."""
    verdict: Verdict | None = None
    """What a sweep found."""
    variants: list[Variant] | None = None
    """The settings compared."""
    cells: list[Cell] | None = None
    """Each variant at each context and concurrency."""
    handled_retry: str | None = None
    """The last value of the annotation modelrecipe.dev/retry that was acted on."""
