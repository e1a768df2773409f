"""F23: one writer at a time."""

import signal

from cluster.processes import Operator
from modelrecipe.control.leader import LEASE_NAME


def holder(api):
    return (api.get("Lease", LEASE_NAME) or {"spec": {}})["spec"].get("holderIdentity", "")


def test_f23_a_standby_writes_nothing_until_the_leader_dies(site, reinstall):
    reinstall(replicas=2)
    operator = site.operator
    site.eventually(lambda: len(operator.pods()) == 2)
    site.apply()
    site.ready()
    leader, standby = sorted(operator.pods(), key=lambda pod: pod not in holder(operator.api))
    assert operator.metric("api_writes_total", standby) == operator.metric("leader", standby) == 0
    operator.api.delete("Pod", leader, gracePeriodSeconds=0)
    site.edit(replicas=2)
    site.ready(readyReplicas=2)
    assert leader not in holder(operator.api)


def test_f23_a_leader_that_wakes_up_without_its_lease_stops(site, installation, tmp_path):
    site.operator.kill()
    first, second = (
        Operator(site.kubeconfig, tmp_path, "--lease-namespace", site.namespace, **installation)
        for _ in range(2)
    )
    try:
        first.start()
        site.apply()
        site.ready()
        second.start()
        first.popen.send_signal(signal.SIGSTOP)
        site.edit(replicas=2)
        site.ready(readyReplicas=2)

        second.popen.terminate()
        assert second.popen.wait(30) == 0 and not holder(site)  # handed over at once
        site.edit(replicas=1)
        first.popen.send_signal(signal.SIGCONT)
        assert first.popen.wait(30) == 1 and "lost its Lease" in first.tail()
        assert site.get("Deployment", "m-worker")["spec"]["replicas"] == 2
    finally:
        first.kill()
        second.kill()
