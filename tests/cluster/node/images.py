"""An image's name stands for a local Python environment."""

import os
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from cluster import tools
from cluster.node.network import GATEWAY, PROXY_PORT

# On a Node: how long an engine image takes to arrive there. Images really take no time.
PULL_SECONDS = "test.modelrecipe.dev/pull-seconds"

_STAND_IN = tools.ROOT / "tests/standin"
_INHERITED = ("HF_HUB_", "SSL_CERT_")


@dataclass
class Image:
    environment: Path
    folders: list
    variables: dict
    stop_signal: int = signal.SIGTERM

    def defaults(self):
        path = f"{self.environment}/bin:{_STAND_IN}/image/bin:/usr/bin:/bin:/usr/sbin"
        return {"PATH": path, "HOME": "/", **self.variables}


def find(name):
    """None for an image that cannot be pulled."""
    own = Path(sys.prefix)
    if re.search(r"(^|/)modelrecipe:", name):
        way_out = f"http://{GATEWAY}:{PROXY_PORT}"
        variables = {key: value for key, value in os.environ.items() if key.startswith(_INHERITED)}
        variables |= {"HTTP_PROXY": way_out, "HTTPS_PROXY": way_out}
        return Image(own, [tools.ROOT / "operator"], variables)
    if name.startswith("programs:"):
        return Image(tools.programs(), [], {})
    if name.startswith("nginx:"):
        return Image(tools.programs(), [], {"PATH": f"{tools.programs()}/sbin"}, signal.SIGQUIT)
    if "vllm/vllm-router:" in name:
        return Image(tools.routers(), [], {})
    if "ai-dynamo/aiperf:" in name:
        return Image(tools.aiperf(), [], {})
    if name.endswith("lmsysorg/sglang:v0.5.16-xeon"):
        real = tools.sglang()
        return Image(real, [], {"LD_LIBRARY_PATH": f"{real}/native"})
    if re.search(r"(^|/)(lmsysorg/sglang|vllm/vllm-openai[-\w]*|standin):", name):
        return Image(own, [_STAND_IN], {"PYTHONPATH": f"{_STAND_IN}/image"})
    return None
