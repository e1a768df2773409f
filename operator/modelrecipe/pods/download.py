"""The download Job's process: its order, progress lines, stall watch and last words."""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from huggingface_hub import constants

from modelrecipe.api.reasons import Reason
from modelrecipe.hub import client, layout
from modelrecipe.pods.fetch import Download, Failure, volume_failure
from modelrecipe.pods.meter import Meter
from modelrecipe.pods.order import ORDER_VARIABLE, Order, Outcome
from modelrecipe.pods.volume import Volume

STALL_VARIABLE = "MODELRECIPE_STALL_SECONDS"
STALL_SECONDS = 300


def _end(outcome: Outcome, code: int) -> NoReturn:
    print(json.dumps(outcome.data()), flush=True)
    with suppress(OSError), Path("/dev/termination-log").open("r+") as log:
        log.write(json.dumps(outcome.data()))
    os._exit(code)


def _fail(failure: Exception) -> NoReturn:
    known = failure if isinstance(failure, Failure) else volume_failure(failure)
    unknown = f"The download failed with {type(failure).__name__}: {str(failure)[:200]}."
    _end((known or Failure(Reason.DOWNLOAD_FAILED, unknown)).outcome, 1)


def _watch(meter: Meter, patience: float) -> None:
    while meter.idle_seconds < patience:
        time.sleep(min(1, patience))
        if meter.total or meter.moved:
            sys.stdout.write(json.dumps(meter.progress().data()) + "\n")
            sys.stdout.flush()
    message = (
        f"No byte moved for {patience:g} s; finished files are kept and the download restarts."
        " If this repeats, set download.env.HF_HUB_DISABLE_XET to 1."
    )
    _fail(Failure(Reason.DOWNLOAD_STALLED, message))


def main(root: str = layout.MOUNT) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))  # PID 1 has no default
    order, volume, meter = (
        Order.model_validate_json(os.environ[ORDER_VARIABLE]),
        Volume(Path(root)),
        Meter(),
    )
    os.umask(0o002)  # a Job under another user of the group may share the volume
    client.configure(order.hub)
    # The library counts in steps of this size, and a slow transfer must not look stalled.
    constants.DOWNLOAD_CHUNK_SIZE = 256 * 1024
    patience = float(os.environ.get(STALL_VARIABLE, STALL_SECONDS))
    threading.Thread(target=_watch, args=(meter, patience), daemon=True).start()
    try:
        outcome = Download(order, volume, meter).run(_fail)
        for holding in volume.holdings() if order.survey else ():
            print(json.dumps(holding.data()))
    except Exception as failure:
        _fail(failure)
    _end(outcome, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
