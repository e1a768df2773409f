"""Lifts a Launch into a recipe's typed fields, by the tables that rendering uses."""

import posixpath
import re

from pydantic import ValidationError

from modelrecipe.api.base import Json
from modelrecipe.api.worker import Serving, Worker
from modelrecipe.engines import ENGINES, dynamo
from modelrecipe.engines.base import Engine
from modelrecipe.engines.catalogue import Release
from modelrecipe.importers import environment, models
from modelrecipe.importers.arguments import JOINING_FLAGS, Arguments, listed, with_config_file
from modelrecipe.importers.launch import SPARK, Choices, Launch, Refusal, several_machines
from modelrecipe.render.pods import present
from modelrecipe.resolve.content import FILES_MOUNT
from modelrecipe.resolve.settings import release_of
from modelrecipe.resolve.sources import VOLUMES_MOUNT

FILES_MAP = "engine-files"

_OWNED = ("host", "port", "download_dir")
_FILE_FLAGS = ("chat_template", "reasoning_parser_plugin", "tool_parser_plugin")
_DYNAMO_ONLY = re.compile(
    "--(dyn-.*|endpoint|endpoint-types|namespace|discovery-backend|request-plane|event-plane"
    "|connector|use-(sglang|vllm)-tokenizer|multimodal-embedding-cache-capacity-gb"
    "|embedding-transfer-mode|enable-multimodal|disaggregation-mode)"
)


def _engine_and_image(launch: Launch, engine: Engine, choices: Choices) -> Json:
    image = choices.image or launch.image
    if image is None:
        return {}
    if image.rpartition("/")[2] == dynamo.image(engine.name).rpartition("/")[2]:
        version: str | None = dynamo.ENGINE_VERSIONS[engine.name]
        launch.notes.append(
            f"Replaced Dynamo's image with {engine.name} {version}, which it holds."
        )
        return {"engineVersion": version}
    version = release_of(Worker(image=image), engine).version
    is_the_makers = version and image in (name.format(version) for name in engine.images.values())
    return {"engineVersion": version} if is_the_makers else {"image": image}


def _without_dynamo(launch: Launch, words: list[str]) -> list[str]:
    """Dynamo's parsers become the engine's, which the engine's own flags then override."""
    kept, parsers, dropped, flag = [], [], [], ""
    for word in (
        part for w in words for part in (w.split("=", 1) if _DYNAMO_ONLY.match(w) else [w])
    ):
        if word.startswith("--"):
            is_sglangs = word == "--enable-multimodal" and launch.engine == "sglang"
            flag = word if _DYNAMO_ONLY.fullmatch(word) and not is_sglangs else ""
            dropped += [flag] if flag and not flag.endswith("-parser") else []
        elif flag in ("--dyn-reasoning-parser", "--dyn-tool-call-parser"):
            own = dynamo.parser_in_engines(flag.removeprefix("--dyn-").replace("-", "_"), word)
            parsers += [flag.replace("dyn-", ""), own]
        elif flag == "--disaggregation-mode" and word not in ("agg", "null"):
            kept += [flag, word]
        kept += [] if flag else [word.replace("--custom-jinja-template", "--chat-template")]
    launch.notes += [f"Left out Dynamo's own flags: {', '.join(dropped)}."] if dropped else []
    caching = ["--enable-prefix-caching"] if launch.engine == "vllm" else []  # Dynamo's default
    return [*parsers, *caching, *kept]


def _stated_nodes(launch: Launch, arguments: Arguments) -> int:
    nodes = arguments.take("nnodes")
    signs = [dest for dest in JOINING_FLAGS if arguments.take(dest) is not None]
    count = launch.nodes if nodes is None else nodes
    if count is None and not signs:
        return 1
    if not isinstance(count, int):
        sign = signs[0].replace("_", "-") if count is None else "nnodes"
        raise several_machines(launch.line, f"--{sign}, with no count")
    if count < 1:
        raise Refusal("damaged", launch.line, f"{count} is no count of machines")
    return count


def _nodes(launch: Launch, choices: Choices, stated: int, gpus: int) -> int:
    if launch.gpus != [SPARK] or (choices.gpu or SPARK).upper() != SPARK:
        # Another GPU type comes several to a machine.
        return 1 if launch.gpus == [SPARK] or choices.tensor_parallel == 1 else stated
    if gpus > 1:
        alone = "" if stated > 1 else " If the model fits one, import with --tensor-parallel 1."
        launch.notes.append(
            f"This takes {gpus} GPUs and a DGX Spark has one: {gpus} machines.{alone}"
        )
    return gpus


def _refuse_what_cannot_run(launch: Launch, arguments: Arguments) -> None:
    if arguments.take("data_parallel_address") is not None:
        raise several_machines(launch.line, "--data-parallel-address, with a command for each")
    if arguments.take("disaggregation_mode", "--disaggregation-mode") not in (None, "null"):
        raise Refusal(
            "disaggregated", launch.line, "this worker does only prefill or only decoding"
        )


def _drop_what_the_operator_owns(launch: Launch, arguments: Arguments) -> None:
    if arguments.take("hf_token"):
        environment.refer_to_secret(launch, "tokenSecret")
    if arguments.take("api_key", "admin_api_key"):
        environment.refer_to_secret(launch, "apiKeySecret")
    owned = [dest for dest in _OWNED if arguments.take(dest) is not None]
    if arguments.peek("distributed_executor_backend") == "ray":
        owned.append(f"the {arguments.take('distributed_executor_backend')} backend")
    launch.notes += [f"Left out what the operator decides: {', '.join(owned)}."] if owned else []
    for dest in arguments.dests():
        if environment.holds_a_secret(arguments.peek(dest)):
            arguments.take(dest)
            launch.notes.append(f"Left out {dest}, whose value seems to hold a secret.")


def _files(launch: Launch, arguments: Arguments) -> Json:
    files = {}
    for dest in _FILE_FLAGS:
        path = str(arguments.peek(dest))
        if not re.fullmatch(r"[^\s{]*\.\w+", path) or (
            dest != "chat_template" and not path.endswith(".py")
        ):
            continue  # inline text, or a name that the engine knows
        name, given = posixpath.basename(path), launch.file_at(path)
        if given is None and (place := launch.on_volume(path)):
            arguments.replace(dest, place.replace("pvc:/", VOLUMES_MOUNT))
            continue
        files[name] = {"configMap": FILES_MAP, "key": name} if given is None else given
        arguments.replace(dest, name if dest == "chat_template" else f"{FILES_MOUNT}/{name}")
        if given is None:
            launch.notes.append(
                f"The input lacks the file {name}. Get it from the recipe's author, then:"
                f" kubectl create configmap {FILES_MAP} --from-file={name}"
            )
    return files


def _serving(engine: Engine, release: Release, arguments: Arguments) -> Json:
    serving: Json = {}
    for field, flag in engine.serving_flags.items():
        alias, dest = Serving.model_fields[field].alias or field, release.dest(flag)
        try:
            serving |= Serving.model_validate({alias: arguments.peek(dest)}).data()
        except ValidationError:
            continue  # such as `auto` for a length, which stays in args
        arguments.take(dest)
    enabled, disabled = (
        arguments.take("enable_prefix_caching"),
        arguments.take("disable_radix_cache"),
    )
    serving |= present({"prefixCaching": False if disabled else enabled})
    return {key: value for key, value in serving.items() if (key, value) != ("tensorParallel", 1)}


def lift(launch: Launch, choices: Choices) -> tuple[Json, Arguments]:
    """Worker settings, and the flags that no field took. Whole-recipe ones go into the Launch."""
    engine = ENGINES[launch.engine]
    worker = {"engine": engine.name} | _engine_and_image(launch, engine, choices)
    release = Release(engine.name, release_of(Worker.model_validate(worker), engine).closest)
    words = with_config_file(launch)
    words = _without_dynamo(launch, words) if launch.is_dynamo else words
    words += (
        [f"--tensor-parallel-size={choices.tensor_parallel}"] if choices.tensor_parallel else []
    )
    arguments = Arguments(release, words, launch.line)
    _refuse_what_cannot_run(launch, arguments)
    stated_nodes = _stated_nodes(launch, arguments)
    values = {dest: arguments.peek(dest) for dest in arguments.dests()}
    model = models.model(launch, arguments)
    adapters = models.adapters(launch, arguments, model)
    speculation = models.speculation(launch, arguments)
    if launch.needs_local_image and not choices.image:
        message = (
            "the author built this image locally; push a build of it and name that with --image"
        )
        raise Refusal("local-image", launch.line, message)
    _drop_what_the_operator_owns(launch, arguments)
    for dest in ("tokenizer", "tokenizer_path"):
        if arguments.peek(dest) == model["model"]:
            arguments.take(dest)
    names = [str(name) for name in listed(arguments.take("served_model_name"))]
    launch.recipe |= present({"servedNames": names or ([model["model"]] if adapters else None)})
    files = _files(launch, arguments)
    gpus = engine.parallel(values).gpus
    nodes = _nodes(launch, choices, stated_nodes, gpus)
    if nodes > 1:
        launch.notes.append(
            "Several machines need LeaderWorkerSet and a ReadWriteMany class for cache. A pod has"
            " none of its host's interfaces, so review variables that name one."
        )
    spare = (
        launch.gpu_count
        if launch.gpu_count != gpus // nodes and not choices.tensor_parallel
        else None
    )
    lifted = {
        "gpuCount": spare or None,
        "nodes": nodes if nodes > 1 else None,
        "serving": _serving(engine, release, arguments),
        "speculation": speculation,
        "adapters": adapters,
        "env": environment.variables(launch),
        "files": files,
    }
    return present(launch.worker | model | worker | lifted), arguments
