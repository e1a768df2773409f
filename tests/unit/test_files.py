"""Recipe files as people save them, and as nobody should."""

import json

import pytest
import yaml

from cluster import tools
from modelrecipe.api import yaml_reader
from unit.support import modelrecipe, resource

FLAGSHIP = (tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml").read_text()
HEAD = """apiVersion: modelrecipe.dev/v1alpha1
kind: ModelRecipe
metadata: {name: m}
spec:
  model: a/b
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
DEEP_ALIASES = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


def findings(content):
    result = modelrecipe("check", "--offline", "-o", "json", "-", input=content)
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["ok"])
    return report["findings"]


@pytest.mark.parametrize(
    "saved",
    [
        FLAGSHIP.encode("utf-8-sig"),
        FLAGSHIP.encode("utf-16"),
        FLAGSHIP.replace("\n", "\r\n"),
        FLAGSHIP.replace("\n", "  \n").rstrip(),
        FLAGSHIP.replace("0.5.16", "'0.5.16'"),
        FLAGSHIP.replace("  engine:", "  replicas:\n  engine:"),
        f"---\nkind: Secret\n---\n\n---\n{FLAGSHIP}...\n",
        json.dumps({"kind": "List", "items": [yaml.safe_load(FLAGSHIP)]}),
        FLAGSHIP.replace("{method: mtp, tokens: 3}", "{<<: {method: mtp, tokens: 1}, tokens: 3}"),
    ],
)
def test_ways_of_saving_give_the_same_result(saved):
    clean = modelrecipe("render", "--offline", "-", input=FLAGSHIP)
    assert modelrecipe("render", "--offline", "-", input=saved).stdout == clean.stdout != ""


@pytest.mark.parametrize(
    ("content", "code", "line", "text"),
    [
        (HEAD + "  engineVersion: 0.30\n", "InvalidField", 6, "quotes"),
        (HEAD + "  revision: 1234567\n", "InvalidField", 6, "quotes"),
        (HEAD + "  serving:\n    contextLenght: 1\n", "UnknownField", 7, "contextLength"),
        (HEAD + "  serving: {context_length: 1}\n", "UnknownField", 6, "contextLength"),
        (HEAD + "  model: c/d\n", "InvalidYaml", 6, "twice"),
        (HEAD + "\tengine: vllm\n", "InvalidYaml", 6, "tabs"),
        (HEAD + "replicas: 2\n", "UnknownField", 6, "below spec"),
        (HEAD.replace("  model", "\u00a0\u00a0model"), "PastedCharacters", 5, "no-break space"),
        (HEAD.replace("a/b", "\u201ca/b\u201d"), "InvalidField", 5, "u201c"),
        (HEAD.replace("v1alpha1", "v1"), "InvalidField", 1, "v1alpha1"),
        ((HEAD + "  # caf\xe9 au lait\n").encode("cp1252"), "InvalidYaml", 6, "UTF-8"),
        (HEAD + "  env: {VERSION: 1.10}\n", "AmbiguousValue", 6, "1.10 as 1.1"),
        (HEAD + "  env: {MODE: off}\n", "AmbiguousValue", 6, "off as false"),
        (HEAD + "  args:\n    enforce-eager:\n", "AmbiguousValue", 7, "dropped"),
        (HEAD + "  targets:\n  - gpus: [L4]\n    args:\n      sed: 1\n", "UnknownFlag", 9, "seed"),
        (HEAD + f"  args: {{a: {'x' * 20_000}}}\n", "InvalidField", 6, "limit is 16 KiB"),
        (BOMB, "InvalidYaml", 15, "aliases expanded"),
        (DEEP_ALIASES, "InvalidYaml", 101, "nest"),
        ("[" * 100_000, "InvalidYaml", 1, "nest"),
        ("a: &a [*a]", "InvalidYaml", 1, "no earlier anchor"),
        (b"#" * (yaml_reader.MAX_BYTES + 1), "InvalidYaml", 1, "larger than 16 MiB"),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_the_cause_and_the_line_are_named(content, code, line, text):
    (found,) = (finding for finding in findings(content) if finding["code"] == code)
    assert found["line"] == line and text in found["message"] + found["fix"]


def test_scalars_are_read_as_kubectl_reads_them():
    (document,) = yaml_reader.read(
        b"[y, No, 1e3, 010, 0x10, 1_000, 1:30, 2024-01-01, 1.0, ~, '1', .inf]"
    )
    assert document.data == [
        True,
        False,
        1000,
        8,
        16,
        1000,
        "1:30",
        "2024-01-01",
        1,
        None,
        "1",
        ".inf",
    ]


def test_rendered_text_reads_back_as_text():
    values = {"A": "y", "B": "1e5", "C": "010", "D": "off", "E": "", "F": "a\nb"}
    rendered = modelrecipe(
        "render", "--offline", "-", input=json.dumps(resource(model="a/b", env=values))
    )
    (deployment,) = (
        d.data for d in yaml_reader.read(rendered.stdout.encode()) if d.data["kind"] == "Deployment"
    )
    variables = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
    assert {v["name"]: v["value"] for v in variables}.items() >= values.items()
