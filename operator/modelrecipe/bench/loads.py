"""A workload as the loads that it asks for: one for each context and concurrency."""

from dataclasses import dataclass
from itertools import product

from modelrecipe.api import names
from modelrecipe.api.benchmark import Workload

DEFAULT_INPUT_TOKENS = 1024
DEFAULT_OUTPUT_TOKENS = 512


@dataclass(frozen=True)
class Load:
    id: str
    input_tokens: int | None
    output_tokens: int | None
    concurrency: int
    share: float
    """Its weight in the mix."""

    def __str__(self) -> str:
        return describe(self.input_tokens, self.concurrency)


def describe(input_tokens: int | None, concurrency: int | None) -> str:
    return f"{f'{input_tokens} tokens' if input_tokens else 'the trace'} x {concurrency}"


def loads_of(workload: Workload, image: str) -> list[Load]:
    """Short and light first, so that a load that crashes the engine spoils no other."""
    contexts = workload.input_tokens or [0 if workload.trace else DEFAULT_INPUT_TOKENS]
    output = None if workload.trace else workload.output_tokens or DEFAULT_OUTPUT_TOKENS
    shares = dict.fromkeys(contexts, 0.0)
    for context, share in zip(contexts, workload.mix or [1] * len(contexts), strict=True):
        shares[context] += share
    common = workload.model_dump(include={"shared_prefix", "trace", "seconds", "requests"})
    return [
        Load(
            names.digest(context, users, output, common, image),
            context or None,
            output,
            users,
            shares[context],
        )
        for context, users in product(sorted(shares), sorted(set(workload.concurrency or [1])))
    ]
