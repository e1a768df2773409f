"""Our verified download beside a bare `hf download`. The mirror does not exercise Xet."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from bench.large_model import RATE, large_model
from standin.mirror import Mirror
from unit import downloads

GIGABYTES = 6


def measure(start):
    """Seconds and peak resident MiB."""
    began, process, peak = time.perf_counter(), start(), 0
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 2**20


def main():
    with Mirror() as mirror:
        repo = mirror.publish("bench/large", large_model(GIGABYTES), rate=RATE)
        parts = [{"repo": "bench/large", "commit": repo.main}]
        bare = [
            Path(sys.executable).with_name("hf"),
            "download",
            "--quiet",
            "bench/large",
            "--local-dir",
        ]
        variables = os.environ | {"HF_ENDPOINT": mirror.url, "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        sides = {
            "hf download": lambda to: subprocess.Popen(
                [*bare, to], env=variables, stdout=subprocess.DEVNULL
            ),
            "ours": lambda to: downloads.start(to, mirror.url, parts),
        }
        results = {side: [] for side in sides}
        for _ in range(3):
            for side, start in sides.items():
                with tempfile.TemporaryDirectory() as folder:
                    results[side].append(measure(lambda start=start, to=folder: start(to)))
    times = {
        side: statistics.median(seconds for seconds, _ in runs) for side, runs in results.items()
    }
    print(
        f"{GIGABYTES} GB at {RATE / 1e6:g} MB/s; the link alone takes {GIGABYTES * 1e9 / RATE:g} s"
    )
    for side, runs in results.items():
        ratio, peak = times[side] / times["hf download"], max(peak for _, peak in runs)
        print(f"{times[side]:6.1f} s  {ratio:.2f}x  {peak:4.0f} MiB  {side}")


if __name__ == "__main__":
    main()
