"""F23: one writer at a time."""

import signal

from cluster.processes import Operator


def test_f23_a_standby_takes_over_and_a_leader_that_lost_its_lease_stops(
    site, installation, tmp_path
):
    site.operator.kill()
    pair = [
        Operator(site.kubeconfig, tmp_path, "--lease-namespace", site.namespace, **installation)
        for _ in range(2)
    ]
    first, second = pair
    try:
        site.operator = first.start()
        site.apply()
        site.ready()
        site.operator = second.start()
        site.edit(replicas=2)
        site.ready(readyReplicas=2)
        assert site.metric("leader") == site.metric("api_writes_total") == 0

        first.popen.send_signal(signal.SIGSTOP)
        site.edit(replicas=1)
        site.until("Serving", readyReplicas=1)
        assert site.metric("leader") == 1
        site.operator.popen.send_signal(signal.SIGSTOP)
        site.edit(replicas=2)
        first.popen.send_signal(signal.SIGCONT)
        assert first.popen.wait(30) == 1 and "lost its Lease" in first.tail()
        assert site.get("Deployment", "m-worker")["spec"]["replicas"] == 1

    finally:
        for process in pair:
            process.kill()
