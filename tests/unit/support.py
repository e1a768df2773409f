"""Shortcuts for the tests that need no cluster."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

import pytest
import yaml

from cluster.tools import ROOT, sglang
from modelrecipe.api.installation import Installation
from modelrecipe.api.recipe import Spec
from modelrecipe.cli.main import main
from modelrecipe.hardware.table import GpuTable, Inventory
from modelrecipe.hub.facts import Ref
from modelrecipe.resolve.candidates import Recipe, candidates
from modelrecipe.resolve.settings import resolve
from standin import models

SHARED = ROOT.parent / "shared/data"
needs_shared_data = pytest.mark.skipif(not SHARED.exists(), reason="no ../shared/data")


def resource(name="m", **spec):
    head = {"apiVersion": "modelrecipe.dev/v1alpha1", "kind": "ModelRecipe"}
    return head | {"metadata": {"name": name}, "spec": spec}


def targets(recipe, answers, installation=None):
    installation = Installation.model_validate(installation or {})
    parsed = Recipe(recipe["metadata"]["name"], "ns", Spec.model_validate(recipe["spec"]))
    found = candidates(parsed.spec, installation, Inventory(GpuTable(installation.gpus)))
    return {c.name: resolve(parsed, c, answers, installation) for c in found}


def settings(gpu="B200", facts=None, others=(), installation=None, **spec):
    """For the model org/model, which is an 8B Llama unless `facts` says otherwise."""
    answers = {Ref("org/model", "main"): facts or models.facts()}
    answers |= {Ref(repo, "main"): answer for repo, answer in dict(others).items()}
    recipe = resource(**{"model": "org/model", "targets": [{"gpus": [gpu]}]} | spec)
    return next(iter(targets(recipe, answers, installation).values()))


def catalogue(name):
    recipe = yaml.safe_load((ROOT / f"manifests/recipes/{name}.yaml").read_text())
    return targets(recipe, models.catalogue_facts())


def flags(words):
    """A command as a map from each flag to its values."""
    found, name = {"": []}, ""
    for word in words:
        if word.startswith("--"):
            name = word[2:]
            assert name not in found
            found[name] = []
        else:
            found[name].append(word)
    return {name: " ".join(values) for name, values in found.items()}


def sglangs_complaint(commands):
    """Its real parser stops at the first command that it refuses."""
    parser = [sglang() / "bin/python", ROOT / "scripts/engine_parser.py", "parse", "sglang"]
    lines = "\n".join(map(json.dumps, commands))
    return subprocess.run(parser, input=lines, capture_output=True, text=True).stderr.strip()


@dataclass
class Result:
    exit_code: int
    stdout: str
    stderr: str


def modelrecipe(*arguments, input=""):
    content = input if isinstance(input, bytes) else input.encode()
    with (
        mock.patch.object(sys, "argv", ["modelrecipe", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(content))),
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Result(ended.value.code or 0, stdout.getvalue(), stderr.getvalue())


def worker_pod(recipe, *options):
    rendered = modelrecipe("render", "--offline", "-", *options, input=recipe)
    assert rendered.exit_code == 0, rendered.stderr
    objects = yaml.load_all(rendered.stdout, yaml.CSafeLoader)
    spec = next(o for o in objects if o["kind"] in ("Deployment", "LeaderWorkerSet"))["spec"]
    return (spec.get("template") or spec["leaderWorkerTemplate"]["leaderTemplate"])["spec"]
