"""From the leader's death to the standby's first write."""

import time

from cluster.api import eventually
from cluster.local import LocalCluster
from cluster.processes import Operator


def main():
    with LocalCluster(controllers=False) as cluster:
        api, times = cluster.api, []

        def start():
            operator = Operator(cluster.kubeconfig, cluster.folder, "--lease-namespace", "default")
            cluster.callback(operator.start().kill)
            return operator

        def await_status(name):
            api.create("ModelRecipe", name, spec={"model": "pvc://absent"})
            eventually(lambda: "phase" in api.get("ModelRecipe", name)["status"])

        leader = start()
        await_status("first")
        for number in range(3):
            standby = start()
            time.sleep(4.7)  # so that each death falls elsewhere between two renewals
            leader.kill()
            began, leader = time.perf_counter(), standby
            await_status(f"after-{number}")
            times.append(time.perf_counter() - began)
    print(f"{max(times):6.1f} s  takeover, the slowest of {len(times)}")


if __name__ == "__main__":
    main()
