"""Every stable reason in findings, conditions and Events. docs/status.md explains each."""

from enum import StrEnum, auto


class Reason(StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name.title().replace("_", "")

    # Reading a recipe
    INVALID_YAML = auto()
    INVALID_FIELD = auto()
    UNKNOWN_FIELD = auto()
    AMBIGUOUS_VALUE = auto()
    PASTED_CHARACTERS = auto()

    # Flags
    UNKNOWN_FLAG = auto()
    REMOVED_FLAG = auto()
    INVALID_VALUE = auto()
    FLAG_CONFLICT = auto()
    UNSUPPORTED_BY_ENGINE = auto()
    UNKNOWN_ENGINE_VERSION = auto()
    SIMULATED_ACCEPTANCE = auto()
    INVALID_CHAT_TEMPLATE = auto()
    SECRET_IN_RECIPE = auto()
    UNSUPPORTED_BY_DYNAMO = auto()
    NO_ROUTER = auto()

    # The Hub
    REPOSITORY_NOT_FOUND = auto()
    REVISION_NOT_FOUND = auto()
    ACCESS_DENIED = auto()
    TOKEN_SECRET_MISSING = auto()
    TOKEN_KEY_MISSING = auto()
    HUB_UNREACHABLE = auto()
    FACTS_UNAVAILABLE = auto()

    # The model on its GPU
    NO_WEIGHTS = auto()
    UNKNOWN_GPU = auto()
    UNKNOWN_ARCHITECTURE = auto()
    DOES_NOT_FIT = auto()
    TIGHT_FIT = auto()
    CONTEXT_TOO_LONG = auto()
    PARALLEL_SIZE = auto()
    QUANTIZATION_UNSUPPORTED = auto()
    QUANTIZATION_EMULATED = auto()
    NO_MTP_TENSORS = auto()
    DRAFT_MODEL = auto()
    ADAPTER_NOT_FOUND = auto()
    ADAPTERS_NOT_LOADED = auto()
    HIGH_MEMORY_SHARE = auto()
    POD_NOT_ALLOWED = auto()

    # The cache
    CACHE_TOO_SMALL = auto()
    STORAGE_CLASS_MISSING = auto()
    CLAIM_MISSING = auto()
    CLAIM_TERMINATING = auto()
    VOLUME_PENDING = auto()
    VOLUME_UNREACHABLE = auto()
    VOLUME_NOT_WRITABLE = auto()
    VOLUME_FULL = auto()
    DOWNLOAD_STALLED = auto()
    DOWNLOAD_CORRUPT = auto()
    DOWNLOAD_FAILED = auto()
    WEIGHTS_MISSING = auto()

    # Pods
    NO_ROOM = auto()
    QUOTA_EXCEEDED = auto()
    ADMISSION_REFUSED = auto()
    NAME_TAKEN = auto()
    LEADER_WORKER_SET_MISSING = auto()
    IMAGE_PULL_FAILED = auto()
    CONTAINER_CONFIG = auto()
    OUT_OF_HOST_MEMORY = auto()
    OUT_OF_GPU_MEMORY = auto()
    DRIVER_TOO_OLD = auto()
    NO_GPU_VISIBLE = auto()
    GPU_IN_USE = auto()
    REMOTE_CODE_NEEDED = auto()
    SHARED_MEMORY = auto()
    NCCL_FAILED = auto()
    ENGINE_CRASHED = auto()
    SIDECAR_CRASHED = auto()
    STARTUP_TIMEOUT = auto()
    WRONG_ANSWER = auto()
    ADAPTER_NOT_SERVED = auto()
    NOT_DRAFTING = auto()
    UNHEALTHY = auto()

    # Progress
    RESOLVING = auto()
    PREFLIGHT_PASSED = auto()
    PLACING = auto()
    DOWNLOADING = auto()
    PULLING_IMAGE = auto()
    WEIGHTS_VERIFIED = auto()
    WEIGHTS_UNHASHED = auto()
    WEIGHTS_PROVIDED = auto()
    STARTING = auto()
    REPLACING = auto()
    SERVING = auto()
    SUSPENDED = auto()
    SCALED_TO_ZERO = auto()
    FIRST_CHOICE = auto()
    FALLBACK = auto()
    LENT = auto()

    # Benchmarks
    AWAITING_RECIPE = auto()
    QUEUED = auto()
    MEASURING = auto()
    MEASURED = auto()
    RUN_FAILED = auto()
    EXPECTATION_MISSED = auto()
    STALE = auto()
