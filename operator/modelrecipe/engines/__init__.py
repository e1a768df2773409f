"""One module an engine: flags by version, metrics, failure signatures."""

from modelrecipe.engines.base import Engine
from modelrecipe.engines.sglang import SGLang
from modelrecipe.engines.vllm import VLLM

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (VLLM(), SGLang())}
DEFAULT_ENGINE = "vllm"
