"""Joins launches into one short recipe."""

import re
import unicodedata
from typing import Any

from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, KIND, Json
from modelrecipe.api.installation import Installation
from modelrecipe.api.recipe import Spec
from modelrecipe.api.validation import validate
from modelrecipe.api.worker import Worker
from modelrecipe.engines import DEFAULT_ENGINE
from modelrecipe.engines.catalogue import Release, versions
from modelrecipe.hardware.table import GpuTable, Inventory
from modelrecipe.importers.arguments import Arguments
from modelrecipe.importers.launch import Choices, Launch, Refusal
from modelrecipe.importers.lift import lift
from modelrecipe.render.pods import present
from modelrecipe.resolve.candidates import Recipe, candidates
from modelrecipe.resolve.flags import text_of
from modelrecipe.resolve.machines import MAX_GROUP_NAME
from modelrecipe.resolve.settings import Settings, resolve

_ORDER = [field.alias for field in Worker.model_fields.values()]
_SPLIT_BY_KEY = ("serving", "args", "env", "files", "pod")


def preflight(name: str, data: Json, line: int = 1) -> list[Settings]:
    spec = validate(Spec, data, ("spec",))
    if isinstance(spec, list):
        raise Refusal("damaged", line, f"the settings make no valid recipe: {spec[0]}".rstrip("."))
    installation, recipe = Installation(), Recipe(name, None, spec)
    found = candidates(spec, installation, Inventory(GpuTable()))
    return [resolve(recipe, candidate, {}, installation) for candidate in found]


def worker_of(launch: Launch, choices: Choices) -> Json:
    """Without what the operator would set anyway."""
    worker, arguments = lift(launch, choices)
    is_chosen_already = choices.hardware and launch.gpus
    launch.gpus = [choices.gpu] if choices.gpu and not is_chosen_already else launch.gpus
    context = launch.recipe | present(
        {"targets": [{"gpus": launch.gpus[:1]}] if launch.gpus else []}
    )

    def resolved(**more: Any) -> Settings:
        return preflight("m", worker | context | more, launch.line)[0]

    if not worker.keys() & {"image", "engineVersion"}:
        newest_first = versions(launch.engine)[::-1]
        fitting = (
            v
            for v in newest_first
            if not resolved(engineVersion=v, args=arguments.as_args()).errors
        )
        worker["engineVersion"] = next(fitting, newest_first[0])
        launch.notes.append(
            f"The input names no image; took {launch.engine} {worker['engineVersion']}."
        )
    bare = resolved()
    release = Release(launch.engine, bare.setup.release.closest)
    arguments.drop_equal(Arguments(release, bare.command, launch.line))
    ours = bare.engine.environment(bare.setup)
    worker["env"] = {k: v for k, v in worker.get("env", {}).items() if ours.get(k) != text_of(v)}
    worker["args"] = arguments.as_args()
    return {key: worker[key] for key in _ORDER if key and worker.get(key) not in (None, {})}


def _family(model: str) -> list[str]:
    """Quantized copies of one model start alike."""
    words = re.split(r"[-_]", model.rpartition("/")[2].lower())
    return [word for word in words if word not in ("meta", "nvidia")][:2]


def _name(launches: list[Launch], model: str) -> str:
    stated = launches[0].name if len(launches) == 1 else None
    plain = unicodedata.normalize("NFKD", stated or "").encode("ascii", "ignore").decode()
    text = names.slug(plain) or names.slug(model.rpartition("/")[2])
    if len(launches) > 1:
        text = re.sub(r"(-(nvfp4|fp8|bf16|awq|int4|mxfp4))+$", "", text)
    return (text if text[:1].isalpha() else f"m-{text}")[:MAX_GROUP_NAME].rstrip("-")


def _shared(workers: list[Json]) -> Json:
    first, shared = workers[0], {}
    for key, value in first.items():
        if all(worker.get(key) == value for worker in workers):
            shared[key] = value
        elif key in _SPLIT_BY_KEY:
            shared[key] = {
                k: v for k, v in value.items() if all(w.get(key, {}).get(k) == v for w in workers)
            }
    if "model" not in shared:
        shared.pop("revision", None)
    return present(shared)


def _own(worker: Json, shared: Json) -> Json:
    return present(
        {
            key: {k: v for k, v in value.items() if k not in shared.get(key, ())}
            if key in _SPLIT_BY_KEY
            else None
            if key in shared
            else value
            for key, value in worker.items()
        }
    )


def _settings(launches: list[Launch], defaults: list[str]) -> Json:
    whole: Json = {}
    for launch in reversed(launches):
        whole |= launch.recipe
    served = [name for launch in launches for name in launch.recipe.get("servedNames", ())]
    whole["servedNames"] = None if set(served) <= set(defaults) else list(dict.fromkeys(served))
    if len({launch.recipe.get("replicas", 1) for launch in launches}) > 1:
        launches[0].notes.append("The inputs differ in replicas; check spec.replicas.")
    return present(whole)


def join(launches: list[Launch], workers: list[Json], name: str | None) -> Json:
    if len(launches) > 1:
        for launch, worker in zip(launches, workers, strict=True):
            if not launch.gpus or _family(worker["model"]) != _family(workers[0]["model"]):
                message = (
                    "only recipes of one model, each for a named GPU, merge; import them one by one"
                )
                raise Refusal("several", launch.line, message)
    shared = _shared(workers)
    targets: list[Json] = []
    for launch, worker in zip(launches, workers, strict=True):
        own = _own(worker, shared)
        if twin := next((t for t in targets if t == own | {"gpus": t["gpus"]}), None):
            twin["gpus"] = list(dict.fromkeys([*twin["gpus"], *launch.gpus]))
        elif launch.gpus:
            targets.append({"gpus": launch.gpus} | own)
    if {worker["engine"] for worker in workers} == {DEFAULT_ENGINE}:
        del shared["engine"]
    name = name or _name(launches, workers[0]["model"])
    has_adapters = any("adapters" in worker for worker in workers)
    defaults = [f"{name}-base"] if has_adapters else [name, *(w["model"] for w in workers)]
    spec = shared | _settings(launches, defaults) | present({"targets": targets})
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}
