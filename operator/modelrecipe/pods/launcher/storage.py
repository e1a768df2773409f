"""The volumes, before the engine starts: whole weights, and a compile cache."""

import fcntl
import itertools
import json
from contextlib import suppress
from pathlib import Path
from typing import IO

from .config import Config, Fault

CACHE_VARIABLES = (
    "VLLM_CACHE_ROOT",
    "SGLANG_CACHE_DIR",
    "SGLANG_DG_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUDA_CACHE_PATH",
)
# Open for the life of the process, which is the life of their locks.
_held: list[IO[str]] = []


def hold_weights(config: Config) -> None:
    for lock in config.locks:
        with suppress(OSError):  # it only keeps pruning away, and not every file system has locks
            _held.append(Path(lock).open())  # noqa: SIM115
            fcntl.flock(_held[-1], fcntl.LOCK_SH)
    for marker, folder in config.markers.items():
        try:
            for name, entry in json.loads(Path(marker).read_bytes())["files"].items():
                if Path(folder, name).stat().st_size != entry["size"]:
                    raise Fault("WeightsMissing", f"{folder}/{name} has changed in length.")
        except PermissionError:
            message = f"This user cannot read {folder} -- Set pod.securityContext."
            raise Fault("ContainerConfig", message) from None
        except (OSError, ValueError, KeyError) as failure:
            raise Fault("WeightsMissing", f"The weights are not whole: {failure}.") from None
    for folder in config.folders:
        if not Path(folder).exists():
            raise Fault("NoWeights", f"{folder} does not exist -- Correct the pvc:// path.")


def compile_cache(root: str | None) -> dict[str, str]:
    """Variables for a folder that no other pod is writing to. Without one, caches go below HOME."""
    for number in itertools.count() if root else ():
        slot = Path(root or "", f"slot-{number}")
        try:
            lock = slot.with_suffix(".lock").open("a")
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            slot.mkdir(exist_ok=True)
        except BlockingIOError:
            continue
        except OSError:
            break
        _held.append(lock)
        return {name: str(slot / name.lower()) for name in CACHE_VARIABLES}
    return {}
