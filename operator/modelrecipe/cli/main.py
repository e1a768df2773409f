"""The commands and their options. Each imports its code late, so that all start quickly."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from modelrecipe.cli import measuring
from modelrecipe.cli.options import Config, Context, Format, Gpu, Name, Namespace, Offline, Output
from modelrecipe.cli.output import Fault, say

app = typer.Typer(
    help="Check, serve, prove and measure LLM recipes on Kubernetes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def init(
    name: Annotated[str | None, Argument(help="A catalogue recipe, or a Hub model.")] = None,
    output: Output = Format.TEXT,
    config: Config = None,
) -> None:
    """List the catalogue, print one recipe, or draft one for a Hub model."""
    from modelrecipe.cli.init import run

    run(name, output == Format.JSON, config)


@app.command()
def check(
    files: Annotated[list[str], Argument(help="Recipe files; - is standard input.")],
    gpu: Gpu = None,
    offline: Offline = False,
    output: Output = Format.TEXT,
    config: Config = None,
) -> None:
    """Run the operator's preflight, with no cluster."""
    from modelrecipe.cli.check import run

    run(files, gpu, offline, output == Format.JSON, config)


@app.command()
def render(
    file: Annotated[str, Argument(help="A recipe file; - is standard input.")],
    gpu: Gpu = None,
    target: Annotated[str | None, Option(help="Only for the target of this name.")] = None,
    offline: Offline = False,
    validate: Annotated[
        bool, Option("--validate", help="Check against Kubernetes' schemas.")
    ] = False,
    dynamo: Annotated[
        bool, Option("--dynamo", help="For a cluster that runs NVIDIA Dynamo.")
    ] = False,
    config: Config = None,
) -> None:
    """Print the objects that the operator would apply."""
    from modelrecipe.cli.render import run

    run(file, gpu, target, offline, validate, dynamo, config)


@app.command("import")
def import_(
    files: Annotated[list[str], Argument(help="Recipes of one model; - is standard input.")],
    gpu: Annotated[str | None, Option(help="The GPU type to target.")] = None,
    name: Annotated[str | None, Option(help="The recipe's name.")] = None,
    image: Annotated[str | None, Option(help="An image in place of the author's.")] = None,
    tensor_parallel: Annotated[int | None, Option(min=1, help="In place of the author's.")] = None,
    variant: Annotated[str | None, Option(help="vLLM recipes: the variant.")] = None,
    hardware: Annotated[str | None, Option(help="vLLM recipes: the hardware id.")] = None,
    strategy: Annotated[str | None, Option(help="vLLM recipes: the strategy.")] = None,
    feature: Annotated[list[str] | None, Option(help="vLLM recipes: turn NAME[=MODE] on.")] = None,
    without: Annotated[list[str] | None, Option(help="vLLM recipes: turn a feature off.")] = None,
) -> None:
    """Turn someone else's recipe, manifest, command or post into a ModelRecipe."""
    from modelrecipe.cli.importing import run
    from modelrecipe.importers.launch import Choices

    family = (variant, hardware, strategy, tuple(feature or ()), tuple(without or ()))
    run(files, name, Choices(gpu, image, tensor_parallel, *family))


@app.command()
def status(
    name: Name,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep the screen up to date.")] = False,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Show a recipe's stages, findings and live figures."""
    from modelrecipe.cli.cluster import within
    from modelrecipe.cli.status import run

    within(namespace, context, lambda cluster: run(cluster, name, watch, output == Format.JSON))


@app.command()
def chat(
    name: Name,
    message: Annotated[str | None, Argument(help="Ask once and end; - is standard input.")] = None,
    model: Annotated[
        str | None, Option(help="A served name or adapter. Default: the first.")
    ] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The longest answer.")] = None,
    temperature: Annotated[float | None, Option(min=0, help="Default: the model's.")] = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Talk to a recipe's model."""
    from modelrecipe.cli.chat import run
    from modelrecipe.cli.cluster import within

    options = {"model": model, "max_tokens": max_tokens, "temperature": temperature}
    within(namespace, context, lambda cluster: run(cluster, name, message, options))


@app.command()
def cache(
    claim: Annotated[str | None, Argument(help="Look inside this claim, with a short Job.")] = None,
    prune: Annotated[
        bool,
        Option(
            "--prune", help="Delete claims whose recipe is gone; with CLAIM, its unused weights."
        ),
    ] = False,
    image: Annotated[
        str | None, Option(help="The Job's image. Default: the last download's.")
    ] = None,
    output: Output = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List and prune cached weights."""
    from modelrecipe.cli.cache import list_claims, survey
    from modelrecipe.cli.cluster import within

    as_json = output == Format.JSON
    if claim:
        within(namespace, context, lambda cluster: survey(cluster, claim, prune, image, as_json))
    else:
        within(namespace, context, lambda cluster: list_claims(cluster, prune, as_json))


for command in (measuring.bench, measuring.tune, measuring.report):
    app.command()(command)


@app.command()
def operator(
    config: Config = None,
    image: Annotated[
        str | None, Option(envvar="MODELRECIPE_IMAGE", help="The image of download Jobs.")
    ] = None,
    lease_namespace: Annotated[
        str | None, Option(help="Write only while holding a Lease in this namespace.")
    ] = None,
    listen: Annotated[str | None, Option(help="[HOST]:PORT for /healthz and /metrics.")] = None,
    json_logs: Annotated[bool, Option("--json-logs", help="One JSON object a line.")] = False,
) -> None:
    """Run the operator, against the current kubeconfig or in the cluster."""
    from modelrecipe.cli.inputs import read_installation
    from modelrecipe.cli.operator import run

    installation = read_installation(config).model_copy(update={"image": image} if image else {})
    run(installation, lease_namespace, listen, json_logs)


def main() -> None:
    try:
        app()
    except Fault as fault:
        say(str(fault))
        sys.exit(fault.exit_status)
