"""A worker's settings as Dynamo takes them, or findings that name what it cannot take."""

import re
from collections.abc import Iterator
from dataclasses import replace

from modelrecipe.api.findings import Finding, Path, error
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import ENGINE_PORT, Checks, Rollout, Service
from modelrecipe.engines import DEFAULT_ENGINE, dynamo
from modelrecipe.engines.base import Flag
from modelrecipe.resolve.candidates import Candidate
from modelrecipe.resolve.settings import Settings

_OF_THE_SERVER = ("host", "port", "uvicorn_access_log_exclude_prefixes")


def on_dynamo(candidate: Candidate) -> Candidate:
    """With Dynamo's image and the engine version in it, where the recipe names neither."""
    worker = candidate.worker
    engine = worker.engine or DEFAULT_ENGINE
    if worker.image:
        return candidate
    version = worker.engine_version or dynamo.ENGINE_VERSIONS[engine]
    changes = {"image": dynamo.image(engine), "engine_version": version}
    return replace(candidate, worker=worker.model_copy(update=changes))


def _refused(path: Path, message: str, fix: str = "Remove it") -> Finding:
    return error(Reason.UNSUPPORTED_BY_DYNAMO, path, message, fix)


def _setting_findings(settings: Settings) -> Iterator[Finding]:
    spec, worker, engine = settings.recipe.spec, settings.candidate.worker, settings.engine.name
    held = dynamo.ENGINE_VERSIONS[engine]
    if worker.image == dynamo.image(engine):
        if settings.setup.release.version not in (None, held):
            message = f"Dynamo {dynamo.VERSION} holds {engine} {held}"
            yield _refused(
                ("engineVersion",), message, "Use that, or set image to another of Dynamo's"
            )
    elif not re.search("dynamo|-runtime", settings.image):
        yield _refused(("image",), "this does not look like an image of Dynamo's")
    if settings.setup.gpu.vendor != "nvidia":
        yield _refused(("gpus",), "Dynamo's images are for NVIDIA's GPUs", "Pick another target")
    if any(re.search(r"[\s,]", name) for name in settings.setup.names):
        yield _refused(("servedNames",), "Dynamo splits a name at spaces and commas", "Rename it")
    unsupported: dict[Path, tuple[object, str]] = {
        ("apiKeySecret",): (spec.api_key_secret, "Dynamo's frontend checks no key"),
        ("adapters",): (worker.adapters, "Dynamo loads adapters at run time only"),
        ("checks",): (
            spec.checks not in (Checks(), Checks(default=False)),
            "Dynamo runs no checks",
        ),
        ("rollout",): (spec.rollout != Rollout(), "Dynamo's operator has its own rollout"),
        ("frontend", "port"): (
            spec.frontend.port != ENGINE_PORT,
            "clients reach Dynamo's frontend",
        ),
        ("frontend", "service"): (spec.frontend.service != Service(), "Dynamo makes the Service"),
    }
    yield from (_refused(path, why) for path, (is_set, why) in unsupported.items() if is_set)


def _translated(settings: Settings, flag: Flag) -> Iterator[Flag | Finding]:
    release = settings.setup.release
    dest, option = release.dest(flag.name), release.option(flag.name)
    if dest in dynamo.PARSERS:
        if own := dynamo.parser_in_dynamo(dest, str(flag.value)):
            yield Flag(f"--dyn-{dest.replace('_', '-')}", own)
        else:
            fix = f"Use one of {', '.join(sorted(dynamo.PARSERS[dest]))}"
            yield _refused(flag.path, f"Dynamo has no parser {flag.value}", fix)
        if dest == "reasoning_parser":  # the engine's own keeps structured output out of thoughts
            yield flag
    elif dest == "chat_template":
        if str(flag.value).startswith("/"):
            yield Flag("--custom-jinja-template", flag.value)
        else:
            yield _refused(flag.path, "Dynamo takes a template only as a file", "Put it in files")
    elif dest == "served_model_name":
        yield Flag(flag.name, ",".join(settings.setup.names))
    elif not (dest in _OF_THE_SERVER or (option and option.server)):
        yield flag
    elif flag.origin == "args" and dest != "enable_auto_tool_choice":
        yield _refused(flag.path, f"{flag.name} is for the engine's own server, which does not run")


def for_dynamo(settings: Settings) -> Settings:
    engine, setup, line = settings.engine.name, settings.setup, settings.line
    results = [found for flag in line.flags() for found in _translated(settings, flag)]
    flags = [found for found in results if isinstance(found, Flag)]
    if engine == "vllm":
        flags.insert(0, Flag("--model", setup.folder))
        has_vision = (setup.architecture or "").endswith("ConditionalGeneration")
        flags.append(Flag("--enable-multimodal", has_vision and not setup.serving.text_only))
    refusals = [*_setting_findings(settings), *(f for f in results if isinstance(f, Finding))]
    return replace(
        settings,
        command=["python3", "-m", f"dynamo.{engine}", *(w for f in flags for w in line.words(f))],
        findings=[*settings.findings, *map(settings.candidate.place, refusals)],
    )
