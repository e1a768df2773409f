"""The prefix router beside the plain Service: two real SGLang workers, measured by real AIPerf.

Stock SGLang on a CPU recomputes attention over cached tokens, so a hit saves little. The corrected
workers load the patch in cached_attention.py, which is no part of any engine.
"""

import sys
import time
from pathlib import Path

import yaml

from cluster.local import LocalCluster
from cluster.processes import Operator
from e2e.benchmarks import measure, until
from e2e.site import Site, catalogue
from modelrecipe.resolve.candidates import merged
from standin import models
from standin.mirror import Mirror

# Eight prefixes of about 1,000 tokens fit two caches of 6,144 tokens, and not one.
SHARED = {"sharedPrefix": {"percent": 99, "count": 8}, "inputTokens": [1000]}
REQUESTS = {"corrected": 160, "stock": 64}  # stock workers are slow with or without the router
UNSHARED = {"inputTokens": [256], "requests": 64}
LOAD = {"outputTokens": 8, "concurrency": [4]}
CORRECTION = {
    "files": {"sitecustomize.py": Path(__file__).with_name("cached_attention.py").read_text()},
    "env": {"PYTHONPATH": "/files"},
}


def run(site, name, router, workload):
    site.edit(frontend={"router": router})
    site.ready(readyReplicas=2)
    site.eventually(lambda: router == "prefix" or not site.pods(pool="router"))
    for pod in site.pod_names():
        site.http.post(site.path("Pod", f"{pod}:8000", "proxy/flush_cache")).raise_for_status()
    time.sleep(2)
    measure(site, name, workload=LOAD | workload)
    return until(site, "Measured", name, seconds=900)["cells"][0]["mean"]


def compare(site, title, workload):
    name = title.replace(",", "").replace(" ", "-")
    plain, routed = (run(site, f"{name}-{r}", r, workload) for r in ("none", "prefix"))
    print(f"{title}: {routed['tokensPerGPU'] / plain['tokensPerGPU']:.2f}x")
    for label, mean in (("Service", plain), ("router", routed)):
        speed = f"{2 * mean['tokensPerGPU']:5.1f} tokens/s"
        print(f"  {label:8}{speed}, hits {mean['cacheHitRate']:.1%}, {mean['firstTokenMs']:.0f} ms")


def main(engines):
    spec = yaml.safe_load(catalogue("smollm2-cpu").read_text())["spec"]
    spec["args"]["max-total-tokens"] = 6144
    with LocalCluster() as cluster, Mirror() as mirror:
        operator = Operator(cluster.kubeconfig, cluster.folder, hub={"endpoint": mirror.url})
        cluster.callback(operator.start().kill)
        site = Site(cluster.kubeconfig, "default", mirror, operator)
        site.publish(files=models.smollm2())
        for engine in engines:
            extra = merged(
                {"env": {"OMP_NUM_THREADS": 1}}, CORRECTION if engine == "corrected" else {}
            )
            site.apply(**spec | extra | {"model": site.model, "replicas": 2})
            site.until("Serving", seconds=600, readyReplicas=2)
            compare(site, f"{engine}, shared prefixes", SHARED | {"requests": REQUESTS[engine]})
            if engine == "corrected":
                compare(site, f"{engine}, no reuse", UNSHARED)
            site.kubectl("delete", "mr", "m", "--cascade=foreground")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main(sys.argv[1:] or ["corrected", "stock"])
