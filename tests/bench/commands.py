"""Every command, beside the least that any Python program takes, and beside kubectl."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cluster import tools
from cluster.local import LocalCluster
from cluster.processes import Operator
from e2e.benchmarks import serve
from e2e.site import Site
from standin.curves import a_finished_sweep
from standin.mirror import Mirror

BIN = Path(sys.executable).parent
OURS = BIN / "modelrecipe"
RECIPES = sorted((tools.ROOT / "manifests/recipes").iterdir())
FLAGSHIP = tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml"


def seconds(*command, rounds=5):
    def once():
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(rounds))


def on_files(folder):
    many, rendered, sweep, command_line = (
        folder / name for name in ("many.yaml", "rendered.yaml", "sweep.json", "command.txt")
    )
    texts = (RECIPES[n % len(RECIPES)].read_text() for n in range(1000))
    many.write_text(
        "---\n".join(t.replace("  name: ", f"  name: r{n}-", 1) for n, t in enumerate(texts))
    )
    render = (OURS, "render", "--offline")
    rendered.write_bytes(subprocess.check_output([*render, FLAGSHIP], stderr=subprocess.DEVNULL))
    sweep.write_text(json.dumps(a_finished_sweep()))
    command_line.write_text("vllm serve org/model -tp 2 --max-model-len 8192 --enforce-eager")
    libraries = "import typer, yaml, pydantic; pydantic.create_model('M', a=(int, 0))"
    return {
        "Python with Typer, PyYAML and pydantic loaded": (sys.executable, "-c", libraries),
        "check --offline, one file": (OURS, "check", "--offline", FLAGSHIP),
        "kubernetes-validate, that recipe's objects": (BIN / "kubernetes-validate", rendered),
        "check --offline, 1,000 recipes": (OURS, "check", "--offline", many),
        "render --offline, one file": (*render, FLAGSHIP),
        "render --offline --dynamo, one file": (*render, "--dynamo", FLAGSHIP),
        "render --offline, 1,000 recipes": (*render, many),
        "init": (OURS, "init"),
        "import, a command line": (OURS, "import", command_line),
        "import, 40 kB of manifests": (OURS, "import", rendered),
        "report, 98 cells": (OURS, "report", "-f", sweep, "--folder", folder),
    }


def on_a_cluster(cluster, mirror):
    operator = Operator(cluster.kubeconfig, cluster.folder, hub={"endpoint": mirror.url})
    cluster.callback(operator.start().kill)
    site = Site(cluster.kubeconfig, "default", mirror, operator)
    site.pose_as("B200")
    serve(site)
    os.environ["KUBECONFIG"] = str(cluster.kubeconfig)
    grid = ("--input-tokens", "1K,2K,4K,8K,16K,32K", "--concurrency", "1,2,4,8,16,32")
    return {
        "kubectl get mr": (tools.programs() / "bin/kubectl", "get", "mr"),
        "status": (OURS, "status", "m"),
        "chat, with the stand-in engine": (OURS, "chat", "m", "2+2="),
        "cache": (OURS, "cache"),
        "bench --dry-run, one cell": (OURS, "bench", "m", "--dry-run"),
        "tune --dry-run, 252 cells": (OURS, "tune", "m", "--dry-run", *grid),
    }


def show(commands):
    for label, command in commands.items():
        print(f"{seconds(*command):6.2f} s  {label}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        show(on_files(Path(folder)))
    with LocalCluster() as cluster, Mirror() as mirror:
        show(on_a_cluster(cluster, mirror))
