"""The options of `bench`, `tune` and `report`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from modelrecipe.cli.options import Context, Format, Name, Namespace, Output
from modelrecipe.cli.output import Usage

InputTokens = Annotated[str | None, Option(help="Contexts, such as 4K,32K,128K.")]
OutputTokens = Annotated[int | None, Option(help="Your real answers' length. Default 512.")]
Concurrency = Annotated[str | None, Option(help="Requests in flight, such as 1,8,32. Default 1.")]
SharedPrefix = Annotated[int | None, Option(help="The percentage of a prompt that others share.")]
Prefixes = Annotated[int | None, Option(help="How many shared prefixes there are. Default 1.")]
Trace = Annotated[str | None, Option(help="A mooncake trace, as pvc://claim/path.")]
Failures = Annotated[int | None, Option(help="Requests of the trace that must fail.")]
Seconds = Annotated[int | None, Option(help="About how long a run lasts. Default 30.")]
Repeats = Annotated[int | None, Option(help="Runs a cell. Default 3.")]
Borrow = Annotated[bool, Option("--borrow-gpu", help="Pause the recipe, and use its GPUs.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the estimate and the resource, and end.")]


class ReportFormat(StrEnum):
    HTML = "html"
    JSON = "json"
    CSV = "csv"


def _workload(
    input_tokens: str | None,
    concurrency: str | None,
    prefix: tuple[int | None, int | None],
    trace: tuple[str | None, int | None],
    **plain: object,
) -> dict[str, object]:
    from modelrecipe.cli.benchmark import numbers

    return plain | {
        "inputTokens": numbers(input_tokens, "--input-tokens"),
        "concurrency": numbers(concurrency, "--concurrency"),
        "sharedPrefix": {"percent": prefix[0], "count": prefix[1]} if any(prefix) else None,
        "trace": {"file": trace[0], "expectedFailures": trace[1]} if any(trace) else None,
    }


def bench(
    name: Name,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    concurrency: Concurrency = None,
    shared_prefix: SharedPrefix = None,
    prefixes: Prefixes = None,
    trace: Trace = None,
    expected_failures: Failures = None,
    seconds: Seconds = None,
    repeats: Repeats = None,
    simulated_acceptance: Annotated[
        float | None, Option(help="Force this acceptance length, on a scratch recipe.")
    ] = None,
    borrow_gpu: Borrow = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Measure a recipe's running service with AIPerf."""
    from modelrecipe.cli.benchmark import Request, checked, measure

    workload = _workload(
        input_tokens,
        concurrency,
        (shared_prefix, prefixes),
        (trace, expected_failures),
        outputTokens=output_tokens,
        seconds=seconds,
        repeats=repeats,
    )
    spec = {"recipe": name, "workload": workload, "simulatedAcceptance": simulated_acceptance}
    spec["borrowGPU"] = borrow_gpu or None
    measure(Request("bench", checked(spec), dry_run, output == Format.JSON), namespace, context)


def tune(
    name: Name,
    depths: Annotated[
        str | None, Option(help="Speculation depths. Default 0-6, unless you vary a field.")
    ] = None,
    vary: Annotated[
        list[str] | None, Option(help="A serving field's values, such as tensorParallel=1,2.")
    ] = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    concurrency: Concurrency = None,
    mix: Annotated[str | None, Option(help="Each context's share of your requests: 6,3,1.")] = None,
    shared_prefix: SharedPrefix = None,
    prefixes: Prefixes = None,
    trace: Trace = None,
    expected_failures: Failures = None,
    seconds: Seconds = None,
    repeats: Repeats = None,
    per_gpu: Annotated[
        bool, Option("--per-gpu", help="Rank by tokens/s a GPU, not a user.")
    ] = False,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Leave out no run.")] = False,
    max_gpus: Annotated[int | None, Option(help="Run variants side by side on this many.")] = None,
    borrow_gpu: Borrow = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Find the fastest settings on your GPUs, and print the patch to commit."""
    from modelrecipe.cli.benchmark import Request, checked, measure, numbers, varied

    if not (input_tokens or trace):
        raise Usage("The best depth depends on the context: give --input-tokens or --trace.")
    workload = _workload(
        input_tokens,
        concurrency,
        (shared_prefix, prefixes),
        (trace, expected_failures),
        outputTokens=output_tokens,
        seconds=seconds,
        repeats=repeats,
        mix=numbers(mix, "--mix"),
    )
    sweep = {
        "depths": numbers(depths or (None if vary else "0-6"), "--depths"),
        "serving": dict(map(varied, vary or ())),
        "goal": "tokensPerGPU" if per_gpu else None,
        "exhaustive": exhaustive or None,
    }
    spec = {"recipe": name, "workload": workload, "sweep": sweep, "maxGPUs": max_gpus}
    spec["borrowGPU"] = borrow_gpu or None
    measure(Request("tune", checked(spec), dry_run, output == Format.JSON), namespace, context)


def report(
    name: Annotated[str | None, Argument(help="A benchmark, or a recipe for its newest.")] = None,
    file: Annotated[
        str | None, Option("--file", "-f", help="A saved benchmark instead; - is standard input.")
    ] = None,
    output: Annotated[
        ReportFormat | None, Option("--output", "-o", help="Print this one, and write no file.")
    ] = None,
    folder: Annotated[str, Option(help="Where to write the files.")] = ".",
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Write a benchmark's report as one HTML page, JSON and CSV."""
    from modelrecipe.cli.report import find, read, write

    if file and not name:
        write(read(file), output, folder)
    elif name and not file:
        from modelrecipe.cli.cluster import within

        write(within(namespace, context, lambda cluster: find(cluster, name)), output, folder)
    else:
        raise Usage("Give either a name or --file.")
