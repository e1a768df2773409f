"""Carries variables over: none that the operator owns, and never a secret's value."""

import re

from modelrecipe.api.base import Json
from modelrecipe.api.names import slug
from modelrecipe.importers.arguments import scalar
from modelrecipe.importers.launch import UNSET, Launch
from modelrecipe.pods.launcher.storage import CACHE_VARIABLES
from modelrecipe.render.pods import from_secret
from modelrecipe.resolve.content import SECRET_VARIABLES

SECRET_NAMES = {"tokenSecret": ("hf-token", "HF_TOKEN"), "apiKeySecret": ("api-key", "API_KEY")}

_OWNED = re.compile(
    r"HOME|USER|HF_(HOME|HUB_CACHE|HUB_OFFLINE|MODULES_CACHE|HUB_ENABLE_HF_TRANSFER)"
    r"|TRANSFORMERS_(OFFLINE|CACHE)|HUGGINGFACE_HUB_CACHE|XDG_CACHE_HOME|VLLM_(CONFIG_ROOT|PORT)"
    rf"|(CUDA|NVIDIA|HIP|ROCR)_VISIBLE_DEVICES|DYN_\w+|SGLANG_SIMULATE_\w+|{'|'.join(CACHE_VARIABLES)}"
)
_SECRET_NAME = re.compile(r"(TOKEN|KEY|SECRET|PASSWORD|CREDENTIALS?)$")
_SECRET_VALUE = re.compile(r"\b(hf_[A-Za-z0-9]{16}|sk-[-\w]{16})|://[^/\s:]*:[^/\s@]*@")


def holds_a_secret(value: object) -> bool:
    return _SECRET_VALUE.search(str(value)) is not None


def _is_a_setting(name: str, value: str) -> bool:
    """A switch, or a count such as MAX_DISPATCH_TOKEN. A PIN is neither."""
    is_count = value.isdecimal() and re.search(r"(^|_)(MAX|MIN|NUM|PER)_", name)
    return bool(is_count) or value.lower() in ("", "0", "1", "true", "false")


def refer_to_secret(launch: Launch, field: str) -> None:
    if field not in launch.recipe:
        name, key = SECRET_NAMES[field]
        launch.recipe[field] = {"name": name}
        launch.notes.append(_how_to_create(field, name, key))


def _how_to_create(what: str, name: str, key: str) -> str:
    return f"{what} needs a Secret: kubectl create secret generic {name} --from-literal={key}=..."


def variables(launch: Launch) -> Json:
    kept: Json = {}
    owned, unknown, paths = [], [], []
    for name, value in launch.env.items():
        is_secret = isinstance(value, str) and (
            holds_a_secret(value) or (_SECRET_NAME.search(name) and not _is_a_setting(name, value))
        )
        if isinstance(value, dict):
            kept[name] = value
        elif name in SECRET_VARIABLES:
            refer_to_secret(launch, SECRET_VARIABLES[name]) if value else owned.append(name)
        elif _OWNED.fullmatch(name):
            owned.append(name)
        elif is_secret:
            kept[name] = from_secret(slug(name), name)
            launch.notes.append(_how_to_create(f"env.{name}", slug(name), name))
        elif UNSET in value:
            unknown.append(name)
        else:
            kept[name] = number if str(number := scalar(value)) == value else value
            paths += [name] if value.startswith("/") else []
    for names, text in (
        (owned, "Left out variables that the operator owns or refuses: {}."),
        (
            unknown,
            "Left out variables that came from the author's shell: {}. Set them in env if needed.",
        ),
        (
            paths,
            "Kept variables that name folders of the author's: {}. Check that the image has them.",
        ),
    ):
        launch.notes += [text.format(", ".join(names))] if names else []
    return kept
