"""The report: in a real browser, and as JSON and CSV."""

import csv
import io
import json

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from cluster import tools
from standin.curves import a_finished_sweep
from unit.support import modelrecipe

HOSTILE = "=1+1</script><img src=x onerror=\"document.title='run'\"><a href='x'>link</a>"


@pytest.fixture(scope="module")
def benchmark():
    made = a_finished_sweep()
    made["status"]["variants"][1]["label"] = made["status"]["cells"][0]["message"] = HOSTILE
    return made


@pytest.fixture
def firefox(tmp_path):
    folder, options = tools.browser(), webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = str(folder / "bin/FirefoxApp/firefox")
    # Whatever the browser would fetch by itself goes to a closed port of this machine.
    for scheme in ("http", "ssl"):
        options.set_preference(f"network.proxy.{scheme}", "127.0.0.1")
        options.set_preference(f"network.proxy.{scheme}_port", 9)
    options.set_preference("network.proxy.type", 1)
    variables = {"LD_LIBRARY_PATH": f"{folder}/lib", "HOME": str(tmp_path)}
    service = webdriver.FirefoxService(str(folder / "bin/geckodriver"), env=variables)
    with webdriver.Firefox(options, service) as browser:
        yield browser


def test_the_page_draws_its_charts_by_itself_and_text_stays_text(benchmark, firefox, tmp_path):
    result = modelrecipe("report", "-f", "-", "--folder", tmp_path, input=json.dumps(benchmark))
    assert result.exit_code == 0, result.stderr
    firefox.get((tmp_path / "sweep.report.html").as_uri())

    def found(selector):
        return firefox.find_elements(By.CSS_SELECTOR, selector)

    first_load = [c for c in benchmark["status"]["cells"] if c["concurrency"] == 1 and "mean" in c]
    assert len(found("#context .scatterlayer .point")) == len(first_load)
    assert found("#concurrency .scatterlayer .point") and found("#acceptance .scatterlayer .point")
    assert len(found(".grid .winner")) == 14 and len(found(".grid td")) == 98
    assert "depth 6 (quarantined)" in [entry.text for entry in found("#context .legendtext")]
    assert HOSTILE in found("#identity")[0].text
    assert not found("img, a") and firefox.title != "run"
    assert firefox.execute_script("return performance.getEntriesByType('resource')") == []

    firefox.set_window_size(1200, 2000)
    for selector in (
        "#context .updatemenu-header rect",
        "#context .updatemenu-dropdown-button rect",
    ):
        webdriver.ActionChains(firefox).pause(0.5).click(found(selector)[-1]).perform()
    shown = "return document.getElementById('context').data.filter(t => t.visible)[0].y[0]"
    off = next(c for c in benchmark["status"]["cells"] if c["concurrency"] == 8)
    assert firefox.execute_script(shown) == off["mean"]["tokensPerUser"]


def test_csv_holds_no_formula_and_json_reads_back(benchmark):
    text = json.dumps(benchmark)
    rows = list(
        csv.DictReader(io.StringIO(modelrecipe("report", "-f-", "-ocsv", input=text).stdout))
    )
    assert len(rows) == 98 and rows[0]["message"] == f"'{HOSTILE}"
    assert (
        float(rows[0]["tokensPerUser"]) == benchmark["status"]["cells"][0]["mean"]["tokensPerUser"]
    )
    assert {row["tokensPerUser"] for row in rows if row["state"] == "Untested"} == {""}
    assert json.loads(modelrecipe("report", "-f-", "-ojson", input=text).stdout) == benchmark


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"RecipeBenchmark"', '"Job"', "holds no RecipeBenchmark"),
        ('"sweep"}', '"../x"}', "metadata.name"),
        ('"concurrency": 8', '"concurrency": "many"', "concurrency"),
        ('"id": "0"', '"id": "9"', "lacks a variant"),
    ],
)
def test_a_damaged_file_is_refused(benchmark, old, new, cause):
    result = modelrecipe("report", "-f-", "-ocsv", input=json.dumps(benchmark).replace(old, new))
    assert result.exit_code == 1 and cause in result.stderr
