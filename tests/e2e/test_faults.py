"""The fault campaign: one small batch by default, 500 schedules with `make long`."""

import pprint

import pytest

from faults.campaign import violations

pytestmark = pytest.mark.campaign

BATCH = 50


def pytest_generate_tests(metafunc):
    is_long = metafunc.config.getoption("long")
    batches = (
        [range(first, first + BATCH) for first in range(0, 500, BATCH)] if is_long else [range(12)]
    )
    metafunc.parametrize("seeds", batches, ids=str)


def test_invariants_hold_under_faults_and_everything_converges(mirror, seeds):
    found = violations(mirror, seeds)
    assert not found, pprint.pformat(found, width=200)
