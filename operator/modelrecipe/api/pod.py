"""The parts of a pod that a recipe may set."""

from typing import Annotated, Literal

from pydantic import Field

from modelrecipe.api.base import Amount, FreeObject, Model, ObjectName, Quantity, Word

Objects = Annotated[list[FreeObject], Field(max_length=64)]


class Resources(Model):
    requests: dict[str, Amount] | None = None
    """What the scheduler reserves, by resource name."""
    limits: dict[str, Amount] | None = None
    """What the container may use at most, by resource name."""


class Identity(Model):
    run_as_user: Annotated[int, Field(ge=0)] | None = None
    """User ID. Default 1000."""
    run_as_group: Annotated[int, Field(ge=0)] | None = None
    """Group ID. Default 1000."""
    fs_group: Annotated[int, Field(ge=0)] | None = None
    """Group that owns the volumes. Default 1000."""
    supplemental_groups: list[int] | None = None
    """Further groups, such as the node's render group for Intel GPUs."""


class NamedObject(Model):
    name: ObjectName
    """Name of an object in the recipe's namespace."""


class Pod(Model):
    resources: Resources | None = None
    """CPU and memory of the engine container. The defaults follow from the weights."""
    shm_size: Quantity | None = None
    """Size of /dev/shm. Default 8Gi a GPU."""
    runtime_class_name: ObjectName | None = None
    """RuntimeClass, such as nvidia on k3s."""
    node_selector: dict[str, str] | None = None
    """Node labels to demand beside the GPU's."""
    affinity: FreeObject | None = None
    """As in a pod. It narrows the GPU's node affinity."""
    tolerations: Objects | None = None
    """As in a pod, added to those for the usual GPU taints."""
    topology_spread_constraints: Objects | None = None
    """As in a pod."""
    resource_claims: Objects | None = None
    """As in a pod. The engine gets these claims in place of the GPU resource."""
    labels: dict[str, str] | None = None
    """Labels of the worker pods."""
    annotations: dict[str, str] | None = None
    """Annotations of the worker pods."""
    volumes: Objects | None = None
    """As in a pod, of the kinds that Pod Security `restricted` admits."""
    volume_mounts: Objects | None = None
    """Mounts of the engine container."""
    image_pull_secrets: list[NamedObject] | None = None
    """Secrets for private registries."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    """Pull policy of the engine image. Default IfNotPresent."""
    priority_class_name: Word | None = None
    """PriorityClass of the worker pods."""
    security_context: Identity | None = None
    """User and groups of the worker and download pods."""
    containers: Objects | None = None
    """Extra containers beside the engine, as in a pod."""
