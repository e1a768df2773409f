"""`modelrecipe init`."""

from importlib.resources import files

from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, readable
from modelrecipe.api.validation import nearest
from modelrecipe.cli.inputs import read_installation
from modelrecipe.cli.output import Fault, print_json
from modelrecipe.cli.preflight import look_up
from modelrecipe.engines import DEFAULT_ENGINE
from modelrecipe.engines.catalogue import versions
from modelrecipe.engines.parsers import parsers_for
from modelrecipe.hardware.shape import mtp_layers
from modelrecipe.hub.facts import DEFAULT_REVISION, Facts, Problem, Ref
from modelrecipe.resolve.checkpoint import context_limit


def catalogue() -> dict[str, str]:
    entries = sorted(files("modelrecipe").joinpath("recipes").iterdir(), key=lambda e: e.name)
    return {e.name.removesuffix(".yaml"): e.read_text("utf-8") for e in entries}


def draft(model: str, facts: Facts) -> str:
    import jinja2

    template = files(__package__).joinpath("draft.yaml.jinja").read_text("utf-8")
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    name = names.slug(model.rpartition("/")[2], names.MAX_NAME - 2)
    reasoning, tools = parsers_for(str(facts.config.get("model_type")), model)
    return environment.from_string(template).render(
        api_version=API_VERSION,
        name=name if name[0].isalpha() else f"m-{name}",
        model=model,
        facts=facts,
        size=readable(facts.weights) if facts.weights else None,
        engine=DEFAULT_ENGINE,
        version=versions(DEFAULT_ENGINE)[-1],
        context=context_limit(facts.config),
        reasoning=reasoning,
        tools=tools,
        lost_mtp=mtp_layers(facts.config) and facts.mtp is False,
        adapters={names.slug(folder): folder for folder in facts.adapters if folder},
    )


def run(name: str | None, as_json: bool, config: str | None) -> None:
    recipes = catalogue()
    if name is None:
        titles = {key: text.partition("\n")[0].removeprefix("# ") for key, text in recipes.items()}
        if as_json:
            print_json([{"name": key, "description": title} for key, title in titles.items()])
        else:
            print("\n".join(f"{key:24}{title}" for key, title in titles.items()))
    elif name in recipes:
        print(recipes[name], end="")
    elif "/" not in name:
        match = nearest(name, recipes)
        hint = f"Did you mean {match}?" if match else "Name a Hub model as ORG/NAME."
        raise Fault(f"The catalogue has no {name}. {hint}")
    else:
        (answer,) = look_up([Ref(name, DEFAULT_REVISION)], read_installation(config)).values()
        if isinstance(answer, Problem):
            raise Fault(f"{answer.reason}: {answer.message}. Check the name, and your HF_TOKEN.")
        if not answer.loadable:
            raise Fault(f"{name} holds no model in the Transformers layout.")
        print(draft(name, answer), end="")
