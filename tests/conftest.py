import os

import pytest
from hypothesis import settings

from standin.mirror import Mirror

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")
pytest.register_assert_rewrite("cluster", "e2e.benchmarks", "e2e.chart", "e2e.site", "unit.support")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the campaigns at full length")


def pytest_configure(config):
    config.addinivalue_line("markers", "campaign: a seeded campaign that --long makes longer")
    os.environ.pop("HF_TOKEN", None)


@pytest.fixture(scope="session")
def mirror():
    with Mirror(host=os.environ.get("E2E_MIRROR_HOST", "127.0.0.1")) as running:
        yield running
