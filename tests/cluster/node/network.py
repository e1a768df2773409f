"""The pods' network: a bridge, one namespace a pod, and Services in user space."""

import asyncio
import ipaddress
import itertools
import random
import subprocess
from pathlib import Path

from cluster import relay

GATEWAY = "10.244.0.1"
PODS = "10.244.0.0/16"
SERVICES = "10.96.0.0/16"
API_ADDRESS = "10.96.0.1"
KUBELET_PORT = 10250
PROXY_PORT = 3128
# Real proxies learn of endpoints late, which is why a pod must pause before it stops.
ENDPOINT_LAG = 1

_addresses = itertools.islice(ipaddress.ip_network(PODS).hosts(), 1, None)


def _ip(*commands, within=None):
    enter = ["nsenter", "-n", "-t", str(within)] if within else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def create_bridge():
    _ip(
        "link set lo up",
        "link add name pods address 02:00:00:00:00:01 type bridge",
        f"addr add {GATEWAY}/16 dev pods",
        "link set pods up",
        f"route add local {SERVICES} dev lo",
    )


async def create_pod_network():
    """A process that holds the namespace, and its address."""
    holder = await asyncio.create_subprocess_exec(
        *("unshare", "-n", "sh", "-c", "echo && exec sleep infinity"), stdout=subprocess.PIPE
    )
    await holder.stdout.readline()
    address, link = next(_addresses), f"veth{holder.pid}"
    _ip(
        f"link add name {link} type veth peer name eth0 netns {holder.pid}",
        f"link set {link} master pods up",
    )
    inside = ("link set lo up", f"addr add {address}/16 dev eth0", "link set eth0 up")
    _ip(*inside, f"route add default via {GATEWAY}", within=holder.pid)
    return holder, str(address)


class Services:
    def __init__(self, stores):
        self._services, self._slices = stores["Service"], stores["EndpointSlice"]
        self._listeners = {}
        self._endpoints = {}
        self._hosts_files = {}

    async def run(self, changed):
        while await changed.wait():
            changed.clear()
            asyncio.get_running_loop().call_later(ENDPOINT_LAG, self._learn, self._slices.all())
            wanted = {
                (s["spec"]["clusterIP"], port["port"]): (
                    s["metadata"]["namespace"],
                    s["metadata"]["name"],
                    port.get("name", ""),
                )
                for s in self._services.all()
                if s["spec"].get("clusterIP") not in (None, "None", API_ADDRESS)
                for port in s["spec"]["ports"]
            }
            for address in self._listeners.keys() - wanted.keys():
                self._listeners.pop(address).close()
            for address in wanted.keys() - self._listeners.keys():
                self._listeners[address] = await asyncio.start_server(
                    self._balancer(wanted[address]), *address
                )
            for path in self._hosts_files:
                self._write_hosts(path)
            await asyncio.sleep(0.1)

    def _learn(self, slices):
        self._endpoints = {}
        for found in slices:
            service = (
                found["metadata"]["namespace"],
                found["metadata"]["labels"]["kubernetes.io/service-name"],
            )
            ready = [
                e["addresses"][0] for e in found.get("endpoints") or () if e["conditions"]["ready"]
            ]
            for port in found.get("ports") or ():
                backends = self._endpoints.setdefault((*service, port["name"]), [])
                backends += [(address, port["port"]) for address in ready]

    def _balancer(self, service_port):
        async def connect(*_):
            if not (backends := self._endpoints.get(service_port)):
                raise ConnectionRefusedError(service_port)
            return await asyncio.open_connection(*random.choice(backends))

        return relay.forwarder(connect)

    def keep_hosts(self, path: Path, namespace, own_line):
        """A pod's /etc/hosts stands in for the cluster's DNS."""
        self._hosts_files[path] = namespace, own_line
        self._write_hosts(path)

    def forget_hosts(self, path):
        self._hosts_files.pop(path, None)

    def _write_hosts(self, path):
        namespace, own_line = self._hosts_files[path]
        lines = ["127.0.0.1 localhost", own_line]
        for service in self._services.all():
            name, home = service["metadata"]["name"], service["metadata"]["namespace"]
            names = [f"{name}.{home}{end}" for end in ("", ".svc", ".svc.cluster.local")]
            lines.append(
                " ".join(
                    [service["spec"].get("clusterIP", "#"), *names, name * (home == namespace)]
                )
            )
        with path.open("r+" if path.exists() else "w") as hosts:  # in place, and never empty
            hosts.write("\n".join(lines) + "\n")
            hosts.truncate()
