"""Installs the programs that the local cluster runs, once for each user."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "modelrecipe"
SYSTEM_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"

PROGRAMS = (
    "actionlint",
    "argocd-cli",
    "bubblewrap 0.11.*",
    "etcd",
    "kubernetes-client 1.34.*",
    "kubernetes-helm 4.*",
    "kubernetes-kind",
    "kubernetes-server 1.34.*",
    "libnuma",
    "nginx",
    "openssl",
    "prometheus",
    "redis-server",
)
PREREQUISITES = {
    "git": "git",
    "ip": "iproute2",
    "mount": "mount",
    "nsenter": "util-linux",
    "setpriv": "util-linux",
    "unshare": "util-linux",
}


def check_prerequisites():
    for program, package in PREREQUISITES.items():
        if not shutil.which(program, path=SYSTEM_PATH):
            sys.exit(f"The local cluster needs `{program}`. Install the package {package}.")
    probe = ["unshare", "-rnmpf", "--mount-proc", "ip", "link", "add", "type", "veth"]
    result = subprocess.run(probe, capture_output=True, text=True, env={"PATH": SYSTEM_PATH})
    if result.returncode:
        sys.exit(
            "The local cluster needs unprivileged user namespaces with veth devices, and this"
            f" machine refuses: {result.stderr.strip()}\nOn Ubuntu, allow them with"
            " `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )


def _once(name, recipe, install):
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            print(f"Installing {name} in {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / ".installed").touch()
    return folder


def _conda(name, packages):
    async def install(folder):
        import rattler

        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, folder, show_progress=False)

    return _once(name, packages, lambda folder: asyncio.run(install(folder)))


def programs():
    """The folder with Kubernetes and its companions, from conda-forge."""
    return _conda("programs", PROGRAMS)


def browser():
    return _conda("browser", ("alsa-lib", "firefox", "geckodriver", "gtk3"))


def _pinned(name, *options, finish=lambda folder: None):
    """A Python environment with the packages of requirements/NAME.txt."""
    pins, uv = ROOT / f"requirements/{name}.txt", find_uv_bin()

    def install(folder):
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
        command = [uv, "pip", "install", "-q", "-p", folder, "--no-deps", "-r", pins, *options]
        subprocess.run(command, check=True)
        finish(folder)

    return _once(name, (pins.read_text(), sys.base_prefix), install)


def aiperf():
    return _pinned("aiperf", "--compile-bytecode")


def routers():
    return _pinned("routers", "--compile-bytecode")


def sglang():
    """The environment of the makers' SGLang wheel. It takes 9 GB."""

    def finish(folder):
        (packages,) = folder.glob("lib/python*/site-packages")
        # On a CPU, SGLang imports this kernel of vLLM's but does not call it.
        (packages / "vllm").mkdir()
        (packages / "vllm/_custom_ops.py").write_text("rotary_embedding = None\n")
        (folder / "native").mkdir()
        shutil.copy(programs() / "lib/libnuma.so.1", folder / "native")
        shutil.copy(programs() / "lib/libnuma.so.1", folder / "native/libnuma.so")
        # Pods see this folder read-only, and would compile the same modules at each start.
        warm_up = [folder / "bin/python", "-c", "import sglang.srt.entrypoints.http_server"]
        subprocess.run(warm_up, capture_output=True)

    return _pinned("sglang", finish=finish)


if __name__ == "__main__":
    check_prerequisites()
    programs()
    aiperf()
    browser()
    routers()
    sglang()
