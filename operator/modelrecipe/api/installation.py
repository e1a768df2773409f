"""Settings of one installation of the operator, the same for all its recipes."""

from typing import Literal

from pydantic import Field

from modelrecipe.api.base import Duration, Model, ObjectName
from modelrecipe.api.pod import Pod
from modelrecipe.api.worker import Cache

Vendor = Literal["nvidia", "intel", "amd", "cpu"]


class Gpu(Model):
    name: str
    """The name that recipes use."""
    vendor: Vendor = "nvidia"
    """Picks the engine image."""
    memory_mib: int | None = None
    """Memory of one GPU."""
    capability: float | None = None
    """NVIDIA's compute capability."""
    arch: Literal["amd64", "arm64"] = "amd64"
    """The host's processor."""
    unified_memory: bool = False
    """The GPU shares its memory with the operating system."""
    resource: str | None = "nvidia.com/gpu"
    """The extended resource that pods request."""
    labels: dict[str, list[str]] = Field(default_factory=dict)
    """Node labels, any of which marks this GPU."""


class HubAccess(Model):
    endpoint: str | None = None
    """A mirror of the Hub. Default: HF_ENDPOINT, else huggingface.co."""
    proxy: str | None = None
    """An HTTP proxy for the Hub."""
    ca_bundle: str | None = None
    """PEM certificates to trust for the Hub, beside the usual ones."""


class Installation(Model):
    image: str = "modelrecipe:0.1.0"
    """The operator's image, which download Jobs run."""
    hub: HubAccess = Field(default_factory=HubAccess)
    """How the operator and download Jobs reach the Hub."""
    gpus: list[Gpu] = Field(default_factory=list)
    """More rows for the hardware table. A known name replaces its row."""
    scale_from_zero: list[str] = Field(default_factory=list)
    """GPU types that an autoscaler provides on demand."""
    autoscaler_grace: Duration = "30s"
    """How long an unplaced pod waits for an autoscaler to answer."""
    pod_defaults: Pod = Field(default_factory=Pod)
    """Defaults for every recipe's `pod`."""
    cache_defaults: Cache = Field(default_factory=Cache)
    """Defaults for every recipe's `cache`."""
    registries: dict[str, str] = Field(default_factory=dict)
    """Prefixes of other makers' images to replace, such as `vllm/: mirror.example/vllm/`."""
    allow_privileged_pods: bool = False
    """Let recipes use host paths, host ports, added capabilities and privileged containers."""
    namespaces: list[ObjectName] = Field(default_factory=list)
    """The namespaces to serve. Default: all."""

    def mirrored(self, image: str) -> str:
        prefix = max(filter(image.startswith, self.registries), key=len, default=None)
        return image if prefix is None else self.registries[prefix] + image.removeprefix(prefix)
