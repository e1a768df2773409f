"""Programs that never outlive the process that started them."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import yaml

from cluster import tools


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


class Process:
    def __init__(self, command, log, variables=None):
        self.command, self.log, self.variables = command, Path(log), variables or {}
        self.popen = None

    def start(self):
        with self.log.open("a") as log:
            self.popen = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, self.command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PATH": tools.SYSTEM_PATH} | self.variables,
                start_new_session=True,
            )
        return self

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def restart(self):
        self.kill()
        self.start()

    def tail(self, lines=30):
        return "\n".join(self.log.read_text().splitlines()[-lines:])


class Operator(Process):
    """`modelrecipe operator`, as a user would start it."""

    def __init__(self, kubeconfig, folder, *options, **settings):
        (self.port,) = free_ports(1)
        self.config = Path(folder, f"operator-{self.port}.yaml")
        self.configure(**settings)
        command = [Path(sys.executable).with_name("modelrecipe"), "operator", *options]
        command += ["--config", self.config, "--listen", f"127.0.0.1:{self.port}"]
        super().__init__(command, self.config.with_suffix(".log"), {"KUBECONFIG": str(kubeconfig)})

    def configure(self, **settings):
        self.config.write_text(yaml.safe_dump(settings))
