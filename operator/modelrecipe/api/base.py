"""Field types that the resource's models share."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic_core import to_json

GROUP = "modelrecipe.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "ModelRecipe"
PLURAL = "modelrecipes"
BENCHMARK_KIND = "RecipeBenchmark"
BENCHMARK_PLURAL = "recipebenchmarks"

GROUP_KIND = "LeaderWorkerSet"
GROUP_API_VERSION = "leaderworkerset.x-k8s.io/v1"
GIB = 2**30

Json = dict[str, Any]

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUANTITY = r"^([0-9]+(?:\.[0-9]+)?)(m|k|[KMGTP]i|[MGTP])?$"
_UNITS = {
    "": Decimal(1),
    "m": Decimal("0.001"),
    **{unit: Decimal(1000**power) for power, unit in enumerate("kMGTP", 1)},
    **{f"{unit}i": Decimal(1024**power) for power, unit in enumerate("KMGTP", 1)},
}
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    def data(self) -> Json:
        """The JSON form, without unset fields."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Stored(Model):
    """Data that the program writes, and that a later version must still read."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True)


def quantity(value: str | float) -> Decimal:
    """A Kubernetes quantity in its base unit."""
    match = re.fullmatch(_QUANTITY, str(value))
    if not match:
        raise ValueError(f"{value!r} is not a quantity such as 100Gi or 500m")
    return Decimal(match[1]) * _UNITS[match[2] or ""]


def seconds(duration: str) -> int:
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)([hms])", duration))


def gibibytes(size: float) -> str:
    """A size as a quantity, rounded up."""
    return f"{-int(-size // GIB)}Gi"


def readable(size: float) -> str:
    """A size for a message."""
    return f"{size / GIB:.1f} GiB" if abs(size) >= GIB else f"{size / 2**20:.1f} MiB"


def rules(*pairs: tuple[str, str]) -> Json:
    """CEL rules with their messages, so that `kubectl apply` itself refuses plain mistakes."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": text} for rule, text in pairs]}


def at_most(kibibytes: int) -> AfterValidator:
    """Bounds a free-form field, so that one recipe cannot hold up the others."""

    def check(value: Any) -> Any:
        if (size := len(to_json(value, exclude_none=True))) > kibibytes * 1024:
            raise ValueError(f"this takes {size} bytes as JSON, and the limit is {kibibytes} KiB")
        return value

    return AfterValidator(check)


def _is_quantity(value: str | float) -> str | float:
    quantity(value)
    return value


_FREE = {"x-kubernetes-preserve-unknown-fields": True}

Anything = Annotated[Any, WithJsonSchema(_FREE)]
FreeObject = Annotated[Json, WithJsonSchema({"type": "object", **_FREE})]
Quantity = Annotated[
    str | int,
    AfterValidator(_is_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY}),
]
# kubectl passes `cpu: 0.5` on as a number, which int-or-string would refuse.
Amount = Annotated[str | int | float, AfterValidator(_is_quantity), WithJsonSchema(_FREE)]
Duration = Annotated[str, Field(pattern=r"^([0-9]{1,5}[hms]){1,3}$", max_length=18)]
ObjectName = Annotated[str, Field(pattern=rf"^{DNS_LABEL}(\.{DNS_LABEL})*$", max_length=253)]
DataKey = Annotated[str, Field(pattern=r"^[-_a-zA-Z0-9][-._a-zA-Z0-9]*$", max_length=200)]
Word = Annotated[str, Field(min_length=1, max_length=253)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]
Switch = Annotated[bool, Field(strict=True)]
