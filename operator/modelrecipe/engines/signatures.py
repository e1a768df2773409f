"""Failure lines that both engines share, most of them from PyTorch, transformers or NCCL."""

from modelrecipe.api.reasons import Reason
from modelrecipe.engines.base import Signature

SMALLER = "Lower serving.contextLength or serving.maxSequences, or raise serving.tensorParallel"

# Sure causes: they go before an engine's own signatures.
FIRST: tuple[Signature, ...] = (
    (
        "unrecognized arguments:|ambiguous option:",
        Reason.UNKNOWN_FLAG,
        "Correct args, or set the engineVersion that the image holds",
    ),
    ("invalid choice:", Reason.INVALID_VALUE, "Correct that value in args or serving"),
    (
        "driver on your system is too old|CUDA driver version is insufficient",
        Reason.DRIVER_TOO_OLD,
        "Upgrade the node's driver, or set image to a build for an older CUDA",
    ),
    (
        "Found no NVIDIA driver",
        Reason.NO_GPU_VISIBLE,
        "Check pod.runtimeClassName and the node's device plugin",
    ),
    (
        "(?:[Pp]ass|[Ss]et).*trust_remote_code=True",
        Reason.REMOTE_CODE_NEEDED,
        "Set serving.trustRemoteCode if you trust the repository",
    ),
    (
        "are not supported for now|failed to be inspected|has no SGlang implementation"
        "|Transformers does not recognize this architecture",
        Reason.UNKNOWN_ARCHITECTURE,
        "Set a newer engineVersion, or another engine",
    ),
    (
        "is not supported for the current GPU|does not match the quantization method",
        Reason.QUANTIZATION_UNSUPPORTED,
        "Set model to a checkpoint that this GPU runs, and leave args.quantization out",
    ),
    (
        "(?:Error|error).*is greater than the derived (?:max_model_len|context_length)",
        Reason.CONTEXT_TOO_LONG,
        "Lower serving.contextLength",
    ),
    (
        "Cannot find any model weights|Following weights were not initialized from checkpoint",
        Reason.NO_WEIGHTS,
        "Set model to a whole checkpoint",
    ),
)

# Often the consequence of something else.
LAST: tuple[Signature, ...] = (
    (
        "CUDA out of memory|OutOfMemoryError|Capture cuda graph failed",
        Reason.OUT_OF_GPU_MEMORY,
        "Lower serving.memoryFraction, serving.maxSequences or serving.maxBatchTokens",
    ),
    (
        "Insufficient space in /dev/shm|Error while creating shared memory segment",
        Reason.SHARED_MEMORY,
        "Raise pod.shmSize",
    ),
    ("NCCL error", Reason.NCCL_FAILED, "Set env.NCCL_DEBUG to INFO and read the pod's log"),
)
