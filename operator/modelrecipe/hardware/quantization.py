"""Which quantization formats a GPU runs."""

from typing import Literal

from modelrecipe.api.installation import Gpu

Support = Literal["native", "emulated", "unsupported", "unknown"]

# Format: the least compute capability that runs it at all, and the least that has the arithmetic.
_NVIDIA = {
    "fp8": (7.5, 8.9),
    "nvfp4": (7.5, 10.0),
    "mxfp4": (8.0, 10.0),
    "awq": (7.5, 7.5),
    "gptq": (6.0, 6.0),
}
_OTHERS: dict[tuple[str, str], Support] = {
    ("intel", "nvfp4"): "unsupported",
    ("amd", "nvfp4"): "emulated",
    ("amd", "mxfp4"): "emulated",
}


def support(gpu: Gpu, quantization: str) -> Support:
    if gpu.vendor != "nvidia" or gpu.capability is None or quantization not in _NVIDIA:
        return _OTHERS.get((gpu.vendor, quantization), "unknown")
    least, native = _NVIDIA[quantization]
    if gpu.capability < least:
        return "unsupported"
    return "native" if gpu.capability >= native else "emulated"
