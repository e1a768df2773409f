"""RecipeBenchmarks against the stand-in engine."""

import json
import time

import pytest
import yaml

from e2e.benchmarks import KIND, cells_by_label, measure, scratch_recipes, serve, until
from e2e.site import CLAIM
from modelrecipe.api import names
from standin import curves, models

RTX = {depth: dict(zip(curves.CONTEXTS, row, strict=True)) for depth, row in curves.RTX.items()}
CONTEXTS = ",".join(map(str, curves.CONTEXTS))


def retry(site, name="b"):
    site.patch(KIND, name, metadata={"annotations": {names.RETRY: str(time.time())}})


def test_tune_finds_the_published_best_depths_and_its_patch_keeps_the_evidence_fresh(site):
    serve(site, RTX)
    before, pods = site.get("ModelRecipe", "m"), site.pod_names()
    result = site.cli("tune", "m", "--input-tokens", CONTEXTS)
    assert result.returncode == 0, result.stderr
    assert "Variants: 7. Cells: 49." in result.stderr and "Measuring depth 2" in result.stderr

    (benchmark,) = site.list(KIND)
    name, status = benchmark["metadata"]["name"], benchmark["status"]
    assert [best["depth"] for best in status["verdict"]["byLoad"]] == [5, 2, 2, 0, 0, 0, 0]
    assert status["verdict"]["byLoad"][0]["overOffPercent"] == 66.5
    assert sum(len(cell.get("runs", ())) for cell in status["cells"]) < 49
    assert site.get("ModelRecipe", "m")["spec"] == before["spec"] and site.pod_names() == pods
    assert not scratch_recipes(site) and site.names(CLAIM) == ["m-cache"]
    started = [
        e for e in site.list("Event") if "-worker-" in e["message"] and "Created" in e["message"]
    ]
    assert len(started) == 1 + sum("revision" in variant for variant in status["variants"])

    assert yaml.safe_load(result.stdout) == {"spec": {"speculation": {"tokens": 0}}}
    site.kubectl("patch", "mr", "m", "--type=merge", "--patch", result.stdout)
    status = until(site, "Measured", name, saying="Keep the current settings")
    assert not any(cell.get("stale") for cell in status["cells"])
    assert site.cli("report", "m", "-o", "csv").stdout.count("\n") == 50


@pytest.mark.campaign
def test_tune_finds_them_with_real_aiperf_and_real_waits(site, reinstall, request, tokenizer):
    if not request.config.getoption("--long"):
        pytest.skip("takes 18 minutes")
    reinstall(registries={})
    site.publish("-real", models.checkpoint(models.QWEN, mtp=True) | tokenizer)
    serve(site, RTX, model=f"{site.model}-real")
    options = ("--input-tokens", CONTEXTS, "--seconds", "1")
    verdict = site.cli_json("tune", "m", *options)["status"]["verdict"]
    print(json.dumps(verdict, indent=1))
    assert [best["depth"] for best in verdict["byLoad"]] == [5, 2, 2, 0, 0, 0, 0]


def test_the_fastest_variant_is_quarantined_for_its_answers_and_never_recommended(site):
    """The published speeds of Qwen3.6 INT8 on Arc Pro B70 cards; 2 GPUs at depth 1 is synthetic."""
    site.pose_as("B200", count=16)
    speeds = {"0x4": {512: 93.55}, "1x4": {512: 107.77}, "0x2": {512: 85.87}, "1x2": {512: 80}}
    serve(site, speeds, depth=0, serving={"tensorParallel": 2}, env={"STANDIN": "garbage-at:1x4"})
    sweep = {"depths": [1], "serving": {"tensorParallel": [2, 4, 3]}}
    measure(site, sweep=sweep, maxGPUs=8, workload={"inputTokens": [512]})
    held = []

    def has_ended():
        pods = site.list("Pod", f"{names.POOL}=worker,{names.RECIPE}!=m")
        limits = (pod["spec"]["containers"][0]["resources"]["limits"] for pod in pods)
        held.append(sum(int(limit["nvidia.com/gpu"]) for limit in limits))
        return "finishedAt" in site.get(KIND, "b")["status"]

    site.eventually(has_ended, 240)
    assert max(held) == 8
    status = until(site, "Measured")
    cells = cells_by_label(status)
    fastest = cells["depth 1, tensorParallel 4"]
    assert (fastest["state"], fastest["mean"]["tokensPerUser"]) == ("Quarantined", 107.77)
    assert fastest["mean"]["tokensPerGPU"] == pytest.approx(107.77 / 4, abs=0.001)
    assert status["verdict"]["overall"]["label"] == "off, tensorParallel 4"
    assert "does not divide" in cells["off, tensorParallel 3"]["message"]


def test_a_borrowed_gpu_comes_back_and_a_restart_keeps_finished_cells(site):
    """The published speeds of Macaron on a GB10, where drafts gained 2%."""
    site.pose_as("B200", count=1)
    serve(site, {0: {1024: 41.93}, 3: {1024: 42.79}}, depth=0)
    spec = site.get("ModelRecipe", "m")["spec"]
    measure(site, repeats=2, sweep={"depths": [3]})
    waiting = until(site, "NoRoom")["message"]
    assert "held by the ModelRecipe m" in waiting and "borrowGPU" in waiting

    site.patch(KIND, "b", spec={"borrowGPU": True})
    assert "RecipeBenchmark b" in site.until("Lent")["message"]
    first = site.eventually(lambda: site.get(KIND, "b")["status"]["cells"][0].get("runs"))[0]
    site.restart_operator()
    status = until(site, "Measured")
    assert status["cells"][0]["runs"][0] == first and len(status["cells"][0]["runs"]) == 2
    assert "no real difference (+2.1%)" in status["message"] and "Keep" in status["message"]
    assert [run["drafts"] > 0 for cell in status["cells"] for run in cell["runs"][:1]] == [0, 1]
    assert not scratch_recipes(site)
    site.ready()
    assert len(site.events("Lent")) == 1 and site.get("ModelRecipe", "m")["spec"] == spec

    measure(site, "c", sweep={"depths": [3]}, borrowGPU=True)
    site.until("Lent")
    site.delete(KIND, "c")
    site.eventually(lambda: not scratch_recipes(site))
    site.ready()


def test_a_run_that_cannot_start_gives_a_borrowed_gpu_back(site, reinstall):
    reinstall(registries={"nvcr.io/nvidia/ai-dynamo/aiperf": "nowhere.example/missing"})
    serve(site)
    measure(site, sweep={"depths": [2]}, borrowGPU=True)
    assert "cannot be pulled" in until(site, "RunFailed")["message"]
    assert not scratch_recipes(site) and site.ready()


def test_expectations_gate_and_evidence_of_other_settings_is_stale(site):
    site.secret("key", API_KEY="sk-verysecret")
    measure(
        site, expect=[{"gpu": "B200", "tokensPerUser": 120}, {"gpu": "H200", "tokensPerUser": 999}]
    )
    until(site, "AwaitingRecipe", saying="no ModelRecipe m")
    serve(site, {2: {1024: 100}, 3: {1024: 130}}, apiKeySecret={"name": "key"})
    assert "tokensPerUser at 1024 tokens x 1 is 100" in until(site, "ExpectationMissed")["message"]
    assert not scratch_recipes(site)
    site.patch(KIND, "b", spec={"tolerancePercent": 20})
    (cell,) = until(site, "Measured")["cells"]
    assert cell["state"] == "Measured" and len(cell["mean"]["acceptByPosition"]) == 2
    site.assert_quiet(2)

    site.edit(speculation={"tokens": 3})
    assert [c.get("stale") for c in until(site, "Stale")["cells"]] == [None, True]
    retry(site)
    new, old = until(site, "Measured")["cells"]
    assert (new["mean"]["tokensPerUser"], old["runs"]) == (130, cell["runs"])
    assert "verysecret" not in site.kubectl("get", "rbench,jobs,events", "-o", "yaml").stdout


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_acceptance_is_simulated_on_a_scratch_recipe_alone_and_labelled(site, engine):
    serve(site, depth=3, engine=engine, pod={"labels": {"app": "production"}})
    measure(site, simulatedAcceptance=3.3153)
    (scratch,) = site.eventually(lambda: scratch_recipes(site))
    (pod,) = site.eventually(lambda: site.pods(scratch["metadata"]["name"]))
    text = json.dumps(pod["spec"]["containers"][0])
    assert "3.3153" in text and ("real-draft-token" if engine == "sglang" else "synthetic") in text
    assert "app" not in pod["metadata"]["labels"] and "3.3153" not in json.dumps(site.pods())
    status = until(site, "Measured", saying="Simulated acceptance")
    assert (status["cells"][0]["state"], status["cells"][0]["simulated"]) == ("SpeedOnly", True)


def test_drafts_in_an_off_run_fail_it_and_a_scratch_recipe_gives_way_to_serving(site):
    serve(site, depth=0, env={"STANDIN": "always-drafts"})
    result = site.cli("bench", "m", "--repeats", "1")
    assert result.returncode == 1 and "Speculation should be off" in result.stderr

    measure(site, sweep={"depths": [1, 2, 3, 4]}, repeats=10)
    until(site, "Measuring")
    measure(site, "later")
    until(site, "Queued", "later")
    site.edit(replicas=2)
    site.ready(readyReplicas=2)
    until(site, "NoRoom")


def test_a_sweep_whose_every_run_fails_spends_no_gpu_on_the_other_depths(site):
    serve(site, env={"STANDIN": "no-load"})
    measure(site, sweep={"depths": [1, 2, 3, 4]})
    status = until(site, "RunFailed")
    assert "Every request failed" in status["message"]
    assert [v["depth"] for v in status["variants"] if "revision" in v] == [0, 2]
    assert all(cell["state"] == "Failed" for cell in status["cells"])


def test_a_grid_past_the_limit_is_refused_at_once(site):
    measure(site, sweep={"depths": list(range(17))}, workload={"inputTokens": list(range(1, 17))})
    assert "272 cells" in until(site, "InvalidField")["message"]
