"""The operator as the chart installs it: its own Deployment, under its own ServiceAccount."""

import json
import re
import subprocess

import yaml

from cluster import tools
from cluster.api import Api, eventually
from modelrecipe.plan.observed import is_leaving, name
from modelrecipe.plan.pods import is_ready

CHART = tools.ROOT / "charts/modelrecipe"
NAMESPACE = "modelrecipe-system"


def helm(*arguments, values=None, check=True):
    command = [tools.programs() / "bin/helm", *arguments, *(["-f", "-"] if values else [])]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert not (check and result.returncode), result.stderr
    return result


def rendered(**values):
    objects = yaml.safe_load_all(helm("template", "r", CHART, values=values).stdout)
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects if obj}


def prometheus_rules():
    """The chart's alerts, and its dashboard's queries as recording rules."""
    objects = rendered(monitoring={"podMonitors": True, "alerts": True, "dashboard": True})
    panels = json.loads(objects["ConfigMap", "r-dashboard"]["data"]["modelrecipe.json"])["panels"]
    queries = [{"record": f"p{n}", "expr": p["targets"][0]["expr"]} for n, p in enumerate(panels)]
    alerts = objects["PrometheusRule", "r"]["spec"]["groups"]
    return yaml.safe_dump({"groups": [*alerts, {"name": "panels", "rules": queries}]})


class ChartOperator:
    def __init__(self, kubeconfig, **values):
        self.api, self._values = Api(kubeconfig, NAMESPACE), {"replicas": 1} | values
        self._earlier_logs = ""

    def helm(self, *arguments, **options):
        return helm(*arguments, "--kubeconfig", self.api.kubeconfig, "-n", NAMESPACE, **options)

    def install(self, chart=CHART, **values):
        self.kill()
        self.api.kubectl("apply", "-f", tools.ROOT / "manifests/install/namespace.yaml")
        options = ("--install", "--take-ownership", "--force-conflicts", "--server-side=true")
        self.helm("upgrade", "modelrecipe", chart, *options, values=self._values | values)
        eventually(self.pods, explain=self.tail)

    def pods(self):
        return [name(pod) for pod in self.api.list("Pod") if is_ready(pod)]

    def _scale(self, replicas):
        self.api.patch("Deployment", "modelrecipe", spec={"replicas": replicas})

    def kill(self):
        """As SIGKILL would. The Lease goes too, which spares the next start its wait."""
        if self.api.get("Deployment", "modelrecipe"):
            self._earlier_logs = self.log()
            self._scale(0)
            eventually(lambda: not any(s["spec"]["replicas"] for s in self.api.list("ReplicaSet")))
            self.api.http.delete(self.api.path("Pod"), params={"gracePeriodSeconds": 0})
            self.api.delete("Lease", "modelrecipe")

    def start(self):
        self._scale(1)

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        pods = (pod for pod in self.api.list("Pod") if not is_leaving(pod))
        return self._earlier_logs + "".join(self.api.log(name(pod)) for pod in pods)

    def tail(self, lines=30):
        return "\n".join(self.log().splitlines()[-lines:])

    def metric(self, series, pod=None):
        def read():
            for found in [pod] if pod else map(name, self.api.list("Pod")):
                reply = self.api.http.get(self.api.path("Pod", f"{found}:8080", "proxy/metrics"))
                return reply.is_success and reply.text
            return None

        page = eventually(read, explain=self.tail)
        return sum(map(float, re.findall(rf"^modelrecipe_{series}\S* (\S+)$", page, re.M)))
