"""`make demo`: a real model, served by the operator on the local cluster."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from cluster import tools
from cluster.api import eventually
from cluster.local import LocalCluster
from cluster.processes import Operator, Process, free_ports
from modelrecipe.plan.observed import condition

RECIPE = "manifests/recipes/smollm2-cpu.yaml"
QUESTION = "What is the capital of France?"
CHAT = "/api/v1/namespaces/default/services/smollm2-frontend:8000/proxy/v1/chat/completions"


def follow(api):
    start, shown = time.monotonic(), None

    def is_ready():
        nonlocal shown
        recipe = api.get("ModelRecipe", "smollm2")
        ready = condition(recipe, "Ready") or condition(recipe, "Ready", "False")
        if ready and ready["message"] != shown:
            shown = ready["message"]
            print(f"{time.monotonic() - start:4.0f} s  {recipe['status']['phase']:12} {shown}")
        if condition(recipe, "Stalled"):
            sys.exit("The recipe has failed.")
        return condition(recipe, "Ready")

    eventually(is_ready, seconds=1800)
    eventually(lambda: api.http.get(CHAT.replace("chat/completions", "models")).is_success)


def stay(cluster, programs):
    (port,) = free_ports(1)
    # Only the model's routes, since this port asks for no credentials.
    proxy = [programs / "kubectl", "--kubeconfig", cluster.kubeconfig, "proxy", f"--port={port}"]
    proxy.append("--accept-paths=^/api/v1/namespaces/default/services/[^/]+/proxy/")
    cluster.callback(Process(proxy, cluster.folder / "proxy.log").start().kill)
    body = '{"model": "smollm2", "max_tokens": 30, "messages": [{"role": "user", "content": "Hi"}]}'
    print(f"""
The cluster runs until you press Ctrl-C. In another terminal:

  export KUBECONFIG={cluster.kubeconfig}
  export PATH={Path(sys.executable).parent}:{cluster.folder}/bin:$PATH
  kubectl get modelrecipes,pods,jobs,pvc
  modelrecipe status smollm2
  modelrecipe chat smollm2
  curl http://127.0.0.1:{port}{CHAT} \\
    -H 'Content-Type: application/json' \\
    -d '{body}'""")
    (cluster.folder / "bin").mkdir()
    (cluster.folder / "bin/kubectl").symlink_to(programs / "kubectl")
    with suppress(KeyboardInterrupt):
        signal.pause()


def main():
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting etcd, the API server, the controllers, the scheduler and the operator.")
    with LocalCluster() as cluster:
        api = cluster.api
        cluster.callback(Operator(cluster.kubeconfig, cluster.folder).start().kill)
        print(f"\n$ kubectl apply -f {RECIPE}")
        print(api.kubectl("apply", "-f", tools.ROOT / RECIPE).stdout)
        follow(api)
        print(f"\n$ kubectl get modelrecipes\n{api.kubectl('get', 'modelrecipes').stdout}")
        request = {"model": "smollm2", "max_tokens": 30, "temperature": 0}
        reply = api.http.post(
            CHAT, json=request | {"messages": [{"role": "user", "content": QUESTION}]}
        )
        print(
            f"> {QUESTION}\n{reply.raise_for_status().json()['choices'][0]['message']['content']}"
        )
        if sys.stdin.isatty() or os.environ.get("STAY"):
            stay(cluster, tools.programs() / "bin")
        else:
            print("\nStopping. On a terminal, or with STAY=1, it stays up for kubectl and curl.")


if __name__ == "__main__":
    main()
