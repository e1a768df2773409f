"""Real public recipes, imported and then rendered."""

import csv
import json

import pytest
import yaml

from unit.meaning import meaning
from unit.support import SHARED, modelrecipe, needs_shared_data, worker_pod

pytestmark = needs_shared_data

DYNAMO = SHARED / "dynamo-recipes"
WHY = {"TensorRT-LLM": "runtime", "disaggregated": "disaggregated"}


def samples():
    for index in sorted(SHARED.glob("*/expected.json")):
        for name, expected in json.loads(index.read_text()).items():
            yield pytest.param(index.parent / name, expected, [], id=name)
            for other in expected.get("alternatives", ()):
                chosen = other["selection"]
                options = ["--variant", chosen["variant"], "--hardware", chosen["hardware"]]
                options += [
                    word for feature in chosen["features"] for word in ("--feature", feature)
                ]
                yield pytest.param(
                    index.parent / name, {"engine": "vllm"} | other, options, id=name
                )
            if solo := expected.get("argv_solo"):
                one = expected | {"argv": solo, "gpus": 1}
                yield pytest.param(index.parent / name, one, ["--tensor-parallel", "1"], id=name)
            if expected.get("why") == "local-image" and expected["argv"]:
                named = expected | {"outcome": "import", "image": "me/vllm:mine"}
                yield pytest.param(index.parent / name, named, ["--image", "me/vllm:mine"], id=name)


def inventory():
    index = DYNAMO / "inventory.tsv"
    rows = csv.DictReader(index.read_text().splitlines(), delimiter="\t") if index.exists() else ()
    return [pytest.param(row, id=row["path"]) for row in rows]


@pytest.mark.parametrize(("path", "expected", "options"), list(samples()))
def test_launcher_recipes_vllm_recipes_and_pastes(path, expected, options):
    result = modelrecipe("import", path, *options)
    if expected.get("why") == "multi-node" and not path.name.startswith("vllm-recipes"):
        spec = yaml.safe_load(result.stdout)["spec"]
        assert (result.exit_code, spec["model"]) == (0, expected["model"]), result.stderr
        assert spec["nodes"] == spec["serving"].get("tensorParallel", spec["args"].get("pp")) > 1
        return
    if expected["outcome"] == "refuse":
        assert (result.exit_code, result.stdout) == (
            1,
            "",
        ) and f"({expected['why']})" in result.stderr
        return
    assert result.exit_code == 0, result.stderr
    engine, container = expected["engine"], worker_pod(result.stdout)["containers"][0]
    ours, theirs = meaning(engine, container["args"]), meaning(engine, expected["argv"])
    for computed in {"gpu_memory_utilization", "mem_fraction_static"} - theirs.keys():
        ours.pop(computed, None)  # always set on a GB10
    assert ours == theirs
    assert expected["image"] in (None, container["image"])
    nodes = yaml.safe_load(result.stdout)["spec"].get("nodes", 1)
    assert nodes == (expected["gpus"] if "GB10" in result.stdout else 1)
    assert str(expected["gpus"] // nodes) in container["resources"]["limits"].values()
    variables = {entry["name"]: entry.get("value") for entry in container["env"]}
    for name, value in expected["env"].items():
        assert variables.get(name) == value or name in result.stderr
    reported = [
        *expected.get("mods", ()),
        *expected.get("needs_files", ()),
        *expected.get("env_refs", ()),
    ]
    assert all(thing.rpartition("/")[2] in result.stderr for thing in reported)


@pytest.mark.parametrize("row", inventory())
def test_dynamo_manifests(row):
    result = modelrecipe("import", DYNAMO / row["path"])
    if row["importer"] not in ("in scope", "refuse: multi-node"):
        assert f"({WHY[row['importer'].removeprefix('refuse: ')]})" in result.stderr
        return
    assert result.exit_code == 0, result.stderr
    spec, container = (
        yaml.safe_load(result.stdout)["spec"],
        worker_pod(result.stdout)["containers"][0],
    )
    assert spec["model"].endswith(
        row["model"].split("/", 2)[-1]
        if row["model"][0] != "/"
        else row["model"].rpartition("/")[2]
    )
    assert container["resources"]["limits"]["nvidia.com/gpu"] == row["gpus_per_pod"]
    assert (spec.get("replicas", 1), spec.get("nodes", 1)) == (
        int(row["replicas"]),
        int(row["nodes"]),
    )
    speculation = spec.get("speculation", {"method": "none", "tokens": 0})
    method = row["spec_method"].replace("EAGLE", "mtp").rpartition("_")[2]
    assert (speculation["method"], speculation["tokens"]) == (method, int(row["spec_depth"]))
    assert not any(
        word.startswith(("--dyn", "dynamo")) or "$" in word.replace("$(LWS_", "")
        for word in container["args"]
    )


def test_the_three_qwen_manifests_merge_and_render_the_same_commands():
    folder = DYNAMO / "recipes/qwen3.6-35b-a3b/sglang"
    paths = {
        gpu: folder / f"agg-{gpu.lower()}-mtp/deploy.yaml" for gpu in ("B200", "GB200", "H200")
    }
    merged = modelrecipe("import", *paths.values()).stdout
    assert len(merged.splitlines()) <= 30
    for gpu, path in paths.items():
        worker = yaml.safe_load(path.read_text())["spec"]["components"][1]["podTemplate"]["spec"]
        theirs = [*worker["containers"][0]["command"], *worker["containers"][0]["args"]]
        ours = worker_pod(merged, "--gpu", gpu)["containers"][0]["args"]
        assert meaning("sglang", ours) == meaning("sglang", theirs)


def launcher_files():
    paths = sorted(SHARED.glob("community-recipes/*.yaml"))
    return [path for path in paths if not path.name.startswith("vllm-recipes")]


@pytest.mark.parametrize("path", launcher_files(), ids=lambda path: path.name)
def test_each_launcher_recipe_survives_a_forum(path):
    text = path.read_text()
    flat = "\n".join(line.strip().removesuffix("\\").rstrip() for line in text.splitlines())
    damaged = flat.replace("--", "\u2013").replace(" '", " \u2018").replace("'", "\u2019")
    clean, pasted = (
        modelrecipe("import", path),
        modelrecipe("import", "-", input=f"Try this:\n{damaged}\nGood luck!"),
    )
    assert (pasted.exit_code, pasted.stdout) == (clean.exit_code, clean.stdout), pasted.stderr
