"""Starts the engine as a child, and opens the startup probe's port once it has passed."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from . import storage
from .checks import Checks
from .client import Client, Refused
from .config import REPORT_PREFIX, Config, Fault
from .log import Log

TERMINATION_LOG = Path("/dev/termination-log")


class Launcher:
    def __init__(self, folder: Path, command: list[str]) -> None:
        self._folder, self._command = folder, command
        self._config = config = Config(**json.loads((folder / "launch.json").read_bytes()))
        # A Secret made with `echo` ends in a newline, which no header can hold.
        self._key = os.environ.get(config.key_source or "", "").strip()
        self.log = Log(os.environ.get(name, "") for name in config.secret_variables)
        self._fault: Fault | None = None
        self._stopping = False

    def _start(self) -> "subprocess.Popen[str]":
        config, command = self._config, list(self._command)
        storage.hold_weights(config)
        variables = {
            **storage.compile_cache(config.compiled),
            "PYTHONUNBUFFERED": "1",
            **os.environ,
        }
        if config.key_source and not (
            self._key.isascii() and self._key.isprintable() and self._key
        ):
            message = "The API key is empty or not one line of ASCII -- Correct apiKeySecret."
            raise Fault("ContainerConfig", message)
        if self._key and config.key_flag:
            command.append(f"{config.key_flag}={self._key}")
        if self._key and config.key_variable:
            variables[config.key_variable] = self._key
            paths = [variables.get("PYTHONPATH"), str(self._folder)]  # for the guard
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        try:
            return subprocess.Popen(
                command,
                env=variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as failure:
            message = f"{command[0]} cannot be run: {failure.strerror} -- Check engine and image."
            raise Fault("EngineCrashed", message) from None

    def _prove(self, engine: int) -> None:
        config = self._config
        try:
            report = Checks(config, Client(config.engine_port, self._key), self.log).run()
            self.log.write(REPORT_PREFIX + json.dumps(report) + "\n")
            family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET
            with socket.create_server(
                ("", config.proof_port), family=family, dualstack_ipv6=family == socket.AF_INET6
            ) as proof:
                while True:
                    proof.accept()[0].close()
        except Fault as fault:
            self._fault = fault
        except Exception as failure:
            self._fault = Fault("WrongAnswer", f"An answer could not be read: {failure!r}.")
        with suppress(ProcessLookupError):
            os.killpg(engine, signal.SIGKILL)

    def run(self) -> int:
        engine = self._start()

        def pass_on(number: int, _: object) -> None:
            self._stopping = True
            with suppress(ProcessLookupError):
                os.kill(engine.pid, number)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, pass_on)
        follower = threading.Thread(target=self.log.follow, args=(engine.stdout,), daemon=True)
        follower.start()
        if os.environ.get("LWS_WORKER_INDEX", "0") == "0":  # only a group's leader answers
            threading.Thread(target=self._prove, args=(engine.pid,), daemon=True).start()
        pid, status = os.wait()
        while pid != engine.pid:  # as PID 1, this process inherits orphans
            pid, status = os.wait()
        with suppress(ProcessLookupError):
            os.killpg(engine.pid, signal.SIGKILL)
        follower.join(5)
        if self._stopping:
            return 0
        crash = self.log.diagnose(self._config.signatures, os.waitstatus_to_exitcode(status))
        # An engine that runs out of memory in a check answers it with a mere error status.
        explained = isinstance(self._fault, Refused) and crash.reason != "EngineCrashed"
        raise crash if explained or not self._fault else self._fault


def main() -> None:
    launcher = Launcher(Path(sys.argv[0]), sys.argv[1:])
    try:
        code = launcher.run()
    except Fault as fault:
        outcome = json.dumps(
            {"reason": fault.reason, "message": launcher.log.masked(str(fault))[:650]}
        )
        launcher.log.write(outcome + "\n")
        with suppress(OSError), TERMINATION_LOG.open("r+") as termination:
            termination.write(outcome)
        code = 1
    os._exit(code)
