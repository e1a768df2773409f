"""Which of a repository's files an engine loads."""

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"

_NEVER = re.compile(
    r"(^|/)([./]|(onnx|openvino|original|metal|coreml|runs|checkpoint-\d+)/)"
    r"|\.(onnx|onnx_data|gguf|h5|msgpack|ot|tflite|mlmodel|nemo|ckpt|md|pdf|png|jpe?g|gif|svg|mp4)$"
    r"|(^|/)(training_args|optimizer|scheduler|rng_state\w*)\.(bin|pt|pth)$"
)
_PICKLED = (".bin", ".pt", ".pth")
_SHARD = re.compile(r"^model.*-of-\d+\.safetensors$|^model\.safetensors$")


@dataclass(frozen=True)
class File:
    path: str
    size: int | None = None
    sha256: str | None = None
    blob: str | None = None
    """Git's hash, for files outside LFS."""


def adapter_folders(files: Iterable[File]) -> list[str]:
    return sorted(
        posixpath.dirname(file.path)
        for file in files
        if posixpath.basename(file.path) == ADAPTER_CONFIG and not _NEVER.search(file.path)
    )


def is_weights(path: str) -> bool:
    return path.endswith((".safetensors", *_PICKLED))


def select(
    files: Collection[File], folder: str, indexed: Collection[str], mistral: bool = False
) -> list[File]:
    """The files of the model or adapter in `folder`, in one format.

    `indexed` names the shards in the safetensors index; `mistral` asks for that format's files.
    """
    prefix = f"{folder}/" if folder else ""
    others = tuple(f"{other}/" for other in adapter_folders(files) if other not in ("", folder))
    others = tuple(other for other in others if other.startswith(prefix))
    inside = {
        name: file
        for file in files
        if file.path.startswith(prefix) and not file.path.startswith(others)
        if not _NEVER.search(name := file.path.removeprefix(prefix))
    }
    safe = [name for name in inside if name.endswith(".safetensors")]
    safe_folders = {posixpath.dirname(name) for name in safe}
    consolidated = any(name.startswith("consolidated") for name in safe)
    standard = any(not name.startswith("consolidated") for name in safe)

    def is_copy(name: str) -> bool:
        if name.startswith("consolidated"):
            return standard and not mistral
        if mistral and consolidated and (name == INDEX or _SHARD.match(name)):
            return True
        if name.endswith((*_PICKLED, ".bin.index.json")):
            is_model = re.search(r"(^|/)(pytorch_|adapter_)?model[^/]*$", name) is not None
            return is_model and posixpath.dirname(name) in safe_folders
        return bool(indexed and _SHARD.match(name) and name not in indexed)

    return [file for name, file in sorted(inside.items()) if not is_copy(name)]
