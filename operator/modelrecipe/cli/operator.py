"""`modelrecipe operator`."""

import gc
import logging
import sys

import uvloop
from pythonjsonlogger.json import JsonFormatter

from modelrecipe.api.installation import Installation
from modelrecipe.cli.output import Fault
from modelrecipe.control import main
from modelrecipe.control.kube import ApiError, ConnectionFailure

_FORMAT = "%(asctime)s %(levelname)s %(name)s %(message)s"


def run(
    installation: Installation, lease_namespace: str | None, listen: str | None, json_logs: bool
) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(_FORMAT) if json_logs else logging.Formatter(_FORMAT))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("modelrecipe").setLevel(logging.INFO)
    # Passes make many short-lived objects and few cycles. The default scans far too often.
    gc.freeze()
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.0005)  # how long a heavy plan in its thread keeps the loop waiting
    try:
        was_asked_to_stop = uvloop.run(main.run(installation, lease_namespace, listen))
    except (ApiError, *ConnectionFailure) as failure:
        raise Fault(f"The operator cannot run: {getattr(failure, 'message', failure)}") from None
    if not was_asked_to_stop:
        raise Fault("The operator has lost its Lease.")
