"""Add an engine version's flag catalogue: `make catalogue ENGINE=vllm VERSION=0.27.1`.

Installs the makers' wheel (several GB, in uv's cache) and asks its real parser. Needs no GPU.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

SCRIPTS = Path(__file__).parent
CATALOGUES = SCRIPTS.parent / "operator/modelrecipe/engines/catalogues"
# Compiled parts that the parser never imports and that not every package index has.
EXCLUDED = (
    "sgl-deep-ep",
    "sgl-deep-gemm",
    "sgl-deepseek-recipe",
    "sgl-fa3",
    "sgl-flash-mla",
    "sglang-kernel",
    "tml-renderers",
)


def main(engine: str, version: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        uv, python = find_uv_bin(), f"{folder}/bin/python"
        subprocess.run([uv, "venv", "--quiet", folder], check=True)
        install = [uv, "pip", "install", "--quiet", "--python", python, "--prerelease=allow"]
        wanted = ["--excludes", "-", f"{engine}=={version}"]
        subprocess.run([*install, *wanted], input="\n".join(EXCLUDED), text=True, check=True)
        catalogue = CATALOGUES / f"{engine}-{version}.json"
        subprocess.run(
            [python, SCRIPTS / "engine_parser.py", "describe", engine, catalogue], check=True
        )
    print(catalogue)


if __name__ == "__main__":
    main(*sys.argv[1:])
