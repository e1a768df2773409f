"""Names, labels and annotations of a recipe's children."""

import hashlib
import json
import re
from typing import Any

from modelrecipe.api.base import DNS_LABEL, GROUP

# The longest suffix, `-download-` and a digest, must still fit 63 characters.
MAX_NAME = 45
NAME_PATTERN = rf"^[a-z]([-a-z0-9]*[a-z0-9])?(\.{DNS_LABEL})*$"
NAME_RULE = f"the name starts with a letter and has {MAX_NAME} characters at most"

RECIPE = f"{GROUP}/recipe"
POOL = f"{GROUP}/pool"
REVISION = f"{GROUP}/revision"
KEY = f"{GROUP}/key"
GPU = f"{GROUP}/gpu"
CLAIM = f"{GROUP}/claim"

RETRY = f"{GROUP}/retry"
APPLIED = f"{GROUP}/applied"
RECORD = f"{GROUP}/record"
WEIGHTS = f"{GROUP}/weights"
BENCHMARK = f"{GROUP}/benchmark"
BORROWS = f"{GROUP}/borrows-from"
DIRECT = f"{GROUP}/direct-address"
STEP = f"{GROUP}/step"
SIMULATED = f"{GROUP}/simulated-acceptance"

WORKER_POOL = "worker"
FOLLOWER_POOL = "follower"
ROUTER_POOL = "router"
DOWNLOAD_POOL = "download"
PULL_POOL = "pull"
LOAD_POOL = "aiperf"
ENGINE_CONTAINER = "engine"

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def is_valid(name: object) -> bool:
    return (
        isinstance(name, str) and len(name) <= MAX_NAME and bool(re.fullmatch(NAME_PATTERN, name))
    )


def digest(*values: Any) -> str:
    return hashlib.sha256(_CANONICAL.encode(values).encode()).hexdigest()[:8]


def child(recipe: str, *suffixes: str) -> str:
    return "-".join([recipe.replace(".", "-"), *suffixes])


def slug(text: str, length: int = 63) -> str:
    """A DNS label for any text. Long texts that differ keep different labels."""
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
    return plain if len(plain) <= length else f"{plain[: length - 9]}-{digest(text)}"


def labels(recipe: str, pool: str | None = None) -> dict[str, str]:
    return {RECIPE: recipe} | ({POOL: pool} if pool else {})


def selector(recipe: str, pool: str) -> str:
    return ",".join(f"{key}={value}" for key, value in labels(recipe, pool).items())
