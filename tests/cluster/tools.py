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


def programs():
    """The folder with Kubernetes and its companions, from conda-forge."""

    async def install(folder):
        import rattler

        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], PROGRAMS, virtual_packages=machine)
        await rattler.install(records, folder, show_progress=False)

    return _once("programs", PROGRAMS, lambda folder: asyncio.run(install(folder)))


def sglang():
    """The environment of the makers' SGLang wheel. It takes 9 GB."""
    pins = ROOT / "requirements/sglang.txt"

    def install(folder):
        uv = find_uv_bin()
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "-q", "-p", folder, "--no-deps", "-r", pins], check=True
        )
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

    return _once("sglang", (pins.read_text(), sys.base_prefix), install)


if __name__ == "__main__":
    check_prerequisites()
    programs()
    sglang()
