"""From apply to Ready, beside the same objects applied one after another.

The download is real. The image pull and the engine's load are simulated waits.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import yaml

from bench.large_model import RATE, large_model
from cluster.local import LocalCluster
from cluster.node.images import PULL_SECONDS
from cluster.processes import Operator
from e2e.site import Site
from standin.mirror import Mirror

GIGABYTES = 10
DOWNLOAD = PULL = GIGABYTES * 1e9 / RATE
LOAD = 30


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def one_after_another(site, recipe, config):
    render = [Path(sys.executable).with_name("modelrecipe"), "render", "-", "--config", config]
    text = subprocess.run(
        render, input=json.dumps(recipe), capture_output=True, text=True, check=True
    ).stdout
    claim, job, *serving = yaml.safe_load_all(text)

    def steps():
        site.kubectl("apply", "-f", "-", input=[claim, job])
        site.kubectl("wait", "--for=condition=Complete", "job", "--all", "--timeout=600s")
        site.kubectl("apply", "-f", "-", input=serving)
        site.kubectl("rollout", "status", "deployment/serial-worker")

    return timed(steps)


def main():
    with LocalCluster() as cluster, Mirror() as mirror:
        operator = Operator(
            cluster.kubeconfig, cluster.folder, hub={"endpoint": mirror.url}
        ).start()
        cluster.callback(operator.kill)
        site = Site(cluster.kubeconfig, "default", mirror, operator)
        repo = site.publish(files=large_model(GIGABYTES), rate=RATE)
        site.pose_as("B200", "H200")
        for node in site.nodes:
            site.patch("Node", node, metadata={"annotations": {PULL_SECONDS: str(PULL)}})

        def recipe(name, gpu):
            spec = {
                "model": site.model,
                "env": {"STANDIN_LOAD": LOAD},
                "targets": [{"gpus": [gpu]}],
            }
            head = {"apiVersion": "modelrecipe.dev/v1alpha1", "kind": "ModelRecipe"}
            return head | {"metadata": {"name": name}, "spec": spec}

        def apply():
            site.kubectl("apply", "-f", "-", input=[recipe("m", "B200")])
            site.kubectl("wait", "--for=condition=Ready", "modelrecipe/m", "--timeout=600s")

        serial = one_after_another(site, recipe("serial", "H200"), operator.config)
        ours = timed(apply)
        site.kubectl("delete", "modelrecipe/m", "--cascade=foreground")
        sent = repo.weight_bytes_sent
        cached = timed(apply)
    limit = max(PULL, DOWNLOAD) + LOAD
    print(f"download {DOWNLOAD:g} s, simulated pull {PULL:g} s, simulated load {LOAD} s")
    print(f"{limit:6.1f} s  max(pull, download) + load")
    print(f"{ours:6.1f} s  ours: {ours / limit:.2f}x that limit")
    print(f"{serial:6.1f} s  one after another: {serial / ours:.2f}x ours")
    print(f"{cached:6.1f} s  applied again, {repo.weight_bytes_sent - sent} bytes of weights moved")


if __name__ == "__main__":
    main()
