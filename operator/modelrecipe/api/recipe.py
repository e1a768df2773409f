"""The ModelRecipe's spec."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from modelrecipe.api.base import (
    DataKey,
    Duration,
    Model,
    ObjectName,
    Switch,
    Word,
    rules,
    seconds,
)
from modelrecipe.api.pod import Objects, Resources
from modelrecipe.api.worker import Environment, Worker

ENGINE_PORT = 8000
LONGEST_STARTUP = "24h"
MAX_CHOICES = 32

_NEEDS_MODEL = "set model in spec, or in every target"
_TOO_MANY = f"the targets may name {MAX_CHOICES} GPU types in all"
_ONE_FORM = "either all targets are on one machine, or all are on several"
_SAME_FORM = "a recipe cannot change between one machine and several: make a new one"
_STARTUP_LIMIT = f"startupTimeout may be {LONGEST_STARTUP} at most"

Text = Annotated[str, Field(min_length=1, max_length=8192)]
GpuName = Annotated[str, Field(pattern=r"^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$", max_length=63)]


class Target(Worker):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][-A-Za-z0-9_.]*$", max_length=40)] | None = (
        None
    )
    """A name for status and `render --target`."""
    gpus: Annotated[list[GpuName], Field(min_length=1, max_length=16)]
    """GPU types from the hardware table, or cpu, in order of preference."""


class TokenSecret(Model):
    name: ObjectName
    """A Secret in the recipe's namespace."""
    key: DataKey = "HF_TOKEN"
    """Its key that holds the token."""


class ApiKeySecret(Model):
    name: ObjectName
    """A Secret in the recipe's namespace."""
    key: DataKey = "API_KEY"
    """Its key that holds the API key."""


class Download(Model):
    resources: Resources | None = None
    """CPU and memory of the download. Default: 1 CPU, 1Gi, limit 4Gi."""
    node_selector: dict[str, str] | None = None
    """Node labels that the download pod demands."""
    tolerations: Objects | None = None
    """As in a pod."""
    env: Environment | None = None
    """Variables of the download, such as HF_HUB_DISABLE_XET."""


class Prompt(Model):
    prompt: Text
    """Sent as a chat message, or as a completion where the model has no chat template."""
    expect: Text
    """Text that the answer must contain, in any letter case."""


class Checks(Model):
    default: Switch = True
    """Run the built-in checks: known answers, chat, adapters and speculation."""
    tool_call: Switch = False
    """Demand a parsed tool call."""
    image: Switch = False
    """Demand the colour of an inline picture."""
    prompts: Annotated[list[Prompt], Field(max_length=32)] | None = None
    """Prompts of your own."""


class Rollout(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (f"duration(self.startupTimeout) <= duration('{LONGEST_STARTUP}')", _STARTUP_LIMIT)
        )
    )

    placement_timeout: Duration = "15m"
    """How long to wait for a node that an autoscaler has promised."""
    startup_timeout: Duration = "2h"
    """How long a placed pod may take to pass its checks."""
    on_full_pool: Literal["Replace", "Wait"] = "Replace"
    """What an update does when no GPU is spare: replace one pod at a time, or wait."""

    @model_validator(mode="after")
    def _within_the_probe(self) -> Self:
        if seconds(self.startup_timeout) > seconds(LONGEST_STARTUP):
            raise ValueError(_STARTUP_LIMIT)
        return self


class Service(Model):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    """The Service's type."""
    annotations: dict[str, str] | None = None
    """The Service's annotations."""


class Frontend(Model):
    router: Literal["none", "prefix"] = "none"
    """prefix: send prompts that start alike to the replica that has them cached."""
    port: Annotated[int, Field(ge=1, le=65535, strict=True)] = ENGINE_PORT
    """The pod's port behind the Service's 8000. With an extra container's port here, the engine
    is on the Service's 8001."""
    checks_api_key: Switch = False
    """Confirms that the extra containers check the API key themselves."""
    service: Service = Field(default_factory=Service)
    """The Service NAME-frontend."""

    @property
    def is_routed(self) -> bool:
        return self.router != "none" and self.port == ENGINE_PORT


def _spans(spec: str, quantifier: str) -> str:
    """CEL: whether some or all targets have several machines."""
    own = f"(has({spec}.nodes) && {spec}.nodes > 1)"
    each = f"{spec}.targets.{quantifier}(t, has(t.nodes) ? t.nodes > 1 : {own})"
    return f"(has({spec}.targets) ? {each} : {own})"


class Spec(Worker):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "has(self.model) || (has(self.targets) && self.targets.all(t, has(t.model)))",
                _NEEDS_MODEL,
            ),
            (
                f"!has(self.targets) || self.targets.map(t, size(t.gpus)).sum() <= {MAX_CHOICES}",
                _TOO_MANY,
            ),
            (f"{_spans('self', 'exists')} == {_spans('self', 'all')}", _ONE_FORM),
            (f"{_spans('self', 'exists')} == {_spans('oldSelf', 'exists')}", _SAME_FORM),
        )
    )

    targets: Annotated[list[Target], Field(min_length=1, max_length=16)] | None = None
    """Where the model may run, best first. A target's settings win over spec's, and maps merge by
    key. Default: the cluster's GPUs, by fit."""
    replicas: Annotated[int, Field(ge=0, le=10_000, strict=True)] = 1
    """Workers. Also set through the scale subresource."""
    suspend: Switch = False
    """Stop the workers and keep the weights."""
    served_names: Annotated[list[Word], Field(min_length=1, max_length=16)] | None = None
    """Model names that requests may use. Default: the recipe's name and the model's."""
    token_secret: TokenSecret | None = None
    """A Hugging Face token, for gated and private models."""
    api_key_secret: ApiKeySecret | None = None
    """A key that clients must send as a bearer token."""
    download: Download = Field(default_factory=Download)
    """The download Job."""
    checks: Checks = Field(default_factory=Checks)
    """What a pod must answer before it takes traffic."""
    rollout: Rollout = Field(default_factory=Rollout)
    """Time limits, and updates on a full pool."""
    frontend: Frontend = Field(default_factory=Frontend)
    """How clients reach the model."""

    @model_validator(mode="after")
    def _has_usable_targets(self) -> Self:
        if not (self.model or (self.targets and all(target.model for target in self.targets))):
            raise ValueError(_NEEDS_MODEL)
        if sum(len(target.gpus) for target in self.targets or ()) > MAX_CHOICES:
            raise ValueError(_TOO_MANY)
        if len({(target.nodes or self.nodes or 1) > 1 for target in self.targets or ()}) > 1:
            raise ValueError(_ONE_FORM)
        return self
