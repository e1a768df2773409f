"""The commands that need no cluster, beside the least that any Python program takes."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cluster import tools

BIN = Path(sys.executable).parent
RECIPES = sorted((tools.ROOT / "manifests/recipes").iterdir())
FLAGSHIP = tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml"


def seconds(*command, rounds=5):
    def once():
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(rounds))


def main():
    ours = BIN / "modelrecipe"
    with tempfile.TemporaryDirectory() as folder:
        many, rendered = Path(folder, "many.yaml"), Path(folder, "rendered.yaml")
        texts = (RECIPES[n % len(RECIPES)].read_text() for n in range(1000))
        many.write_text(
            "---\n".join(t.replace("  name: ", f"  name: r{n}-", 1) for n, t in enumerate(texts))
        )
        rendered.write_bytes(
            subprocess.check_output(
                [ours, "render", "--offline", FLAGSHIP], stderr=subprocess.DEVNULL
            )
        )
        command_line = Path(folder, "command.txt")
        command_line.write_text("vllm serve org/model -tp 2 --max-model-len 8192 --enforce-eager")
        libraries = "import typer, yaml, pydantic; pydantic.create_model('M', a=(int, 0))"
        for label, command in {
            "Python with Typer, PyYAML and pydantic loaded": (sys.executable, "-c", libraries),
            "check --offline, one file": (ours, "check", "--offline", FLAGSHIP),
            "kubernetes-validate, that recipe's objects": (BIN / "kubernetes-validate", rendered),
            "check --offline, 1,000 recipes": (ours, "check", "--offline", many),
            "render --offline, one file": (ours, "render", "--offline", FLAGSHIP),
            "render --offline, 1,000 recipes": (ours, "render", "--offline", many),
            "init": (ours, "init"),
            "import, a command line": (ours, "import", command_line),
            "import, 40 kB of manifests": (ours, "import", rendered),
        }.items():
            print(f"{seconds(*command):6.2f} s  {label}")


if __name__ == "__main__":
    main()
