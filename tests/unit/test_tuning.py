"""The search, the verdict, and what a run's figures are worth."""

import json
from statistics import fmean

import pytest

from cluster.tools import ROOT
from modelrecipe.api.benchmark import BenchmarkSpec, Workload
from modelrecipe.api.evidence import BenchmarkStatus
from modelrecipe.bench import status
from modelrecipe.bench.readings import COUNTERS, Reading, fault_of, run_of
from modelrecipe.bench.search import why_hopeless
from modelrecipe.cli.benchmark import numbers
from modelrecipe.cli.output import Usage
from modelrecipe.pods.measure import Failure, clean_trace
from standin import curves
from standin.curves import CONTEXTS, RTX, a_run, ledger_for, tune
from unit.support import modelrecipe

FIGURES = {
    "output_token_throughput": 400,
    "output_token_throughput_per_user": 100,
    "time_to_first_token": 50,
    "inter_token_latency": 10,
    "output_sequence_length": 512,
    "request_count": 4,
    "error_request_count": 0,
    "benchmark_duration": 5,
}


@pytest.mark.parametrize("family", curves.FAMILIES)
def test_on_unseen_curves_the_choice_is_near_the_best_for_half_the_gpu_time(family):
    cells, mixes, times = zip(*curves.score(family, range(1000, 1030)), strict=True)
    assert fmean(cells) >= 0.95 and fmean(mixes) >= 0.95 and fmean(times) <= 0.5


def test_a_dip_after_off_hides_no_deeper_peak():
    """The published short run at 8K: depth 2 is slower than off, and depth 5 the fastest."""
    speeds = {0: [198.4], 2: [174.9], 4: [222.0], 5: [234.3], 6: [141.8]}
    found, _ = tune(speeds, ledger_for(speeds, current=0, inputTokens=CONTEXTS[:1]), noise=0)
    assert found.overall.depth == 5


@pytest.mark.parametrize(("mix", "depth"), [([1] * 7, 0), ([1000, 1, 1, 1, 1, 1, 1], 5)])
def test_the_best_single_depth_follows_the_mix(mix, depth):
    assert tune(RTX, ledger_for(mix=mix), noise=0)[0].overall.depth == depth


@pytest.mark.parametrize(
    ("shown", "sweep", "gives_up"),
    [
        ({0: "xx", 2: "xx"}, {}, True),
        ({0: "xx", 2: "xx"}, {"exhaustive": True}, False),
        ({0: "xx", 2: "x"}, {}, False),
        ({2: "xx", 4: "xx"}, {}, False),
        ({0: "xx", 2: "xx", 4: "."}, {}, False),
    ],
)
def test_a_sweep_gives_up_only_where_the_depth_is_not_the_cause(shown, sweep, gives_up):
    ledger = ledger_for(sweep=sweep, inputTokens=CONTEXTS[:2])
    for depth, marks in shown.items():
        for load, mark in zip(ledger.loads, marks, strict=False):
            ledger.add(str(depth), load, a_run(100, 1, depth))
            ledger.amend(str(depth), load, failure="It broke." if mark == "x" else None)
    assert (why_hopeless(ledger, "6") or "").endswith("It broke.") == gives_up


def test_an_exhaustive_sweep_runs_everything():
    assert tune(RTX, ledger_for(sweep={"exhaustive": True}))[1] == curves.FULL_GRID_SECONDS


@pytest.mark.parametrize(
    ("off", "on", "is_real"),
    [
        ([41.93] * 3, [42.79] * 3, False),  # under 3%
        ([36, 42, 48], [40, 45, 50], False),  # 7%, within the noise
        ([41.9, 42, 42.1], [43.9, 44, 44.1], True),
    ],
)
def test_a_gain_must_beat_both_three_percent_and_the_noise(off, on, is_real):
    ledger = ledger_for([0, 3], current=0, inputTokens=[1024])
    for variant, speeds in (("0", off), ("3", on)):
        for speed in speeds:
            ledger.add(variant, ledger.loads[0], a_run(speed))
    found = curves.verdict(ledger)
    assert found.overall.beats_off is is_real
    assert ("no real difference" in found.summary) is not is_real


def read(depth, counters, **figures):
    ledger = ledger_for([depth])
    by_index = {
        f"{COUNTERS.index(key.partition(':')[0])} {key.partition(':')[2]}": value
        for key, value in counters.items()
    }
    reading, variant = (
        Reading(figures=FIGURES | figures, counters=by_index),
        ledger.variants[str(depth)],
    )
    run = run_of(reading, variant, "")
    return run, fault_of(reading, run, variant, ledger.loads[0], Workload())


def test_acceptance_from_published_counters():
    counters = {"generated": 76622, "drafts": 24363, "drafted": 73089, "accepted": 52259}
    counters |= {f"accepted_by_position:{n}": c for n, c in enumerate((20640, 17201, 14418))}
    run, fault = read(3, counters)
    assert (fault, run.accept_length, run.accept_rate) == (None, 3.145, 0.715)
    assert run.accept_by_position == [0.8472, 0.706, 0.5918]
    steps_only, _ = read(3, {"generated": 2048, "drafts": 511})
    assert (steps_only.accept_length, steps_only.accept_rate) == (4, 1)


@pytest.mark.parametrize(
    ("figures", "cause"),
    [
        ({"inter_token_latency": 0}, "No time between tokens"),
        ({"output_sequence_length": 128}, "128 tokens, not 512"),
        ({"error_request_count": 1}, "1 requests failed, not 0"),
        ({"request_count": 0}, "no request"),
    ],
)
def test_a_broken_run_is_no_evidence(figures, cause):
    assert cause in read(0, {"generated": 2048}, **figures)[1]


def test_without_counters_off_is_unconfirmed():
    ledger = ledger_for([0], inputTokens=[1024])
    ledger.add("0", ledger.loads[0], read(0, {})[0])
    assert [cell.state for cell in ledger.cells()] == ["SpeedOnly"]


@pytest.mark.parametrize(
    ("expect", "phase"),
    [
        ({"tokensPerUser": 111, "firstTokenMs": 91}, "Complete"),
        ({"tokensPerUser": 112}, "Missed"),
        ({"firstTokenMs": 90}, "Missed"),
        ({"gpu": "H200", "tokensPerUser": 1}, "Missed"),
        ({}, "Missed"),
    ],
)
def test_a_gate_passes_only_on_a_figure_that_it_checked(expect, phase):
    ledger = ledger_for([0], current=0, inputTokens=[1024])
    ledger.spec = BenchmarkSpec(recipe="m", expect=[expect])
    ledger.add("0", ledger.loads[0], a_run(100))
    ledger.note("0", done=True)
    assert status.outcome(BenchmarkStatus(), ledger)[0] == phase


REQUEST = json.dumps({"input_length": 600, "output_length": 4, "hash_ids": [1, 2]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "t.jsonl:1: this is a Git LFS pointer"),
        (f"{REQUEST}\n\n{REQUEST[:-9]}".encode(), "t.jsonl:3: this is no mooncake request"),
        (REQUEST.replace("600", "1200").encode(), "1200 tokens need 3 hash_ids, not 2"),
        (REQUEST.encode("utf-16"), "not UTF-8"),
        (b"\n", "is empty"),
        (None, "No such file"),
    ],
)
def test_a_bad_trace_names_its_line(tmp_path, content, cause):
    if content:
        (tmp_path / "t.jsonl").write_bytes(content)
    with pytest.raises(Failure, match=cause):
        clean_trace(tmp_path / "t.jsonl", tmp_path / "copy")


def test_numbers_as_people_type_them():
    assert numbers("4K, 8k 100", "") == [4096, 8192, 100]
    assert numbers("off,2-4", "") == [0, 2, 3, 4]
    for text in ("4,096", "6-2", "", "1.5", "0-999999"):
        with pytest.raises(Usage):
            numbers(text, "")


def test_check_reads_benchmarks():
    file = ROOT / "manifests/benchmarks/qwen3.6-35b-a3b.yaml"
    assert modelrecipe("check", "--offline", file).exit_code == 0
    misspelt = file.read_text().replace("repeats:", "repeat:")
    result = modelrecipe("check", "--offline", "-", input=misspelt)
    assert result.exit_code == 1 and "-:14:" in result.stdout and "mean repeats" in result.stdout
