"""Runs the download Job's program on a folder."""

import json
import os
import subprocess
import sys

from modelrecipe.api.installation import HubAccess
from modelrecipe.hub.layout import Part
from modelrecipe.pods.order import ORDER_VARIABLE, Order


def start(volume, endpoint, parts, *, keep=None, hub=(), **variables):
    access = HubAccess.model_validate({"endpoint": endpoint, **dict(hub)})
    order = Order(parts=[Part(**part) for part in parts], keep=keep, hub=access)
    return subprocess.Popen(
        [sys.executable, "-m", "modelrecipe.pods.download", volume],
        env=os.environ | {ORDER_VARIABLE: json.dumps(order.data()), **variables},
        stdout=subprocess.PIPE,
        text=True,
    )


def outcome(process):
    return json.loads(process.communicate(timeout=300)[0].splitlines()[-1])
