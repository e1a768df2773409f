"""The manual's examples pass the preflight, its links lead somewhere, and no reason is left out."""

import json
import re
import shlex

import pytest
import typer.main
import yaml

from cluster.tools import ROOT
from modelrecipe.api.installation import Installation
from modelrecipe.api.reasons import Reason
from modelrecipe.cli.main import app
from unit.support import modelrecipe, resource

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# End-to-end tests hold other makers' resources against the API server and Prometheus.
EXAMPLES = [
    pytest.param(example, id=page.name)
    for page in PAGES
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    if (example := yaml.safe_load(block)) and "repos" not in example
    if "modelrecipe" in example.get("apiVersion", "modelrecipe")
]
COMMANDS = [
    line
    for page in PAGES
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
    for line in re.findall(r"(?:^\s*|\| )modelrecipe ([^#|>\n]*)", block, re.M)
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples(example):
    if "spec" not in example:
        assert Installation.model_validate(example) != Installation()
        return
    result = modelrecipe("check", "--offline", "-", input=json.dumps(resource() | example))
    assert (result.exit_code, result.stdout) == (0, "")


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_parse(line):
    name, *arguments = shlex.split(line)
    command = typer.main.get_command(app).commands[name]
    assert command.make_context(name, arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text.lower()


def test_every_reason_is_explained():
    explained = set(re.findall(r"`(\w+)`", (ROOT / "docs/status.md").read_text()))
    assert set(Reason) <= explained
