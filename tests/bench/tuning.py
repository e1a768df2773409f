"""The search on made-up curves, with simulated runs. No GPU figure here is measured."""

from statistics import fmean

from standin import curves

# The search's two thresholds were chosen on seeds below 100.
SEEDS = range(2000, 2250)

if __name__ == "__main__":
    for family in curves.FAMILIES:
        cells, mixes, times = zip(*curves.score(family, SEEDS), strict=True)
        print(
            f"{family:8} within 3%: {fmean(cells):.1%} of cells, {fmean(mixes):.1%} of mixes;"
            f" GPU time {fmean(times):.1%} of the grid's, at most {max(times):.1%}"
        )
