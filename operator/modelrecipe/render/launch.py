"""The launcher's source and instructions, which are frozen with each revision."""

from functools import cache
from importlib.resources import files

from pydantic_core import to_json

from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.hub import layout
from modelrecipe.pods.launcher.config import Config
from modelrecipe.resolve.settings import Settings

LAUNCHER_MOUNT = "/modelrecipe"
COMPILED_MOUNT = "/compiled"
PROOF_PORT = 18099
API_KEY_VARIABLE = "MODELRECIPE_API_KEY"


@cache
def source() -> dict[str, str]:
    """By path below the launcher's mount."""
    modules = sorted(files("modelrecipe.pods.launcher").iterdir(), key=lambda entry: entry.name)
    own = {f"launcher/{m.name}": m.read_text("utf-8") for m in modules if m.name.endswith(".py")}
    return own | {"__main__.py": "from launcher.main import main\n\nmain()\n"}


def instructions(settings: Settings, secret_variables: list[str]) -> dict[str, str]:
    engine, setup, checks = settings.engine, settings.setup, settings.recipe.spec.checks
    parts = [source.part for source in settings.sources if source.part]
    config = Config(
        engine_port=ENGINE_PORT,
        proof_port=PROOF_PORT,
        markers={f"{layout.MOUNT}/{p.marker}": f"{layout.MOUNT}/{p.snapshot}" for p in parts},
        locks=sorted({f"{layout.MOUNT}/{layout.lock_path(p.snapshot, 'use')}" for p in parts}),
        folders=[source.directory for source in settings.sources if source.claim],
        compiled=COMPILED_MOUNT,
        model=setup.names[0],
        adapters={name: engine.adapter_model(setup.names[0], name) for name in setup.adapters},
        speculation=setup.drafting.method if setup.drafting else None,
        context=settings.context,
        gates=settings.recipe.scratch is None,
        default_checks=checks.default,
        tool_call=checks.tool_call,
        image=checks.image,
        prompts=[[prompt.prompt, prompt.expect] for prompt in checks.prompts or ()],
        key_source=API_KEY_VARIABLE if setup.has_api_key else None,
        secret_variables=secret_variables,
        signatures=[list(signature) for signature in engine.signatures],
        metrics=vars(engine.metrics),
        has_counters=setup.release.catalogued,
        **engine.launch,
    )
    return {"launch.json": to_json(config, indent=1).decode()}
