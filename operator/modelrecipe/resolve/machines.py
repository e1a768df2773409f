"""Checks of a worker that spans machines, and of what stands in front of several workers."""

from collections.abc import Iterator

from modelrecipe.api.findings import Finding, error, warning
from modelrecipe.api.reasons import Reason
from modelrecipe.api.recipe import ENGINE_PORT
from modelrecipe.api.worker import Worker
from modelrecipe.engines.base import Parallel, Values
from modelrecipe.resolve.candidates import Recipe

# A StatefulSet's label holds NAME-worker-GROUP and a hash of ten characters, in 63.
MAX_GROUP_NAME = 40


def group_findings(
    recipe: Recipe, worker: Worker, parallel: Parallel, values: Values
) -> Iterator[Finding]:
    nodes, where = worker.nodes or 1, ("nodes",)
    if nodes == 1:
        return
    if parallel.gpus % nodes:
        message = (
            f"the parallel sizes use {parallel.gpus} GPUs, which {nodes} machines cannot share"
        )
        fix = "Set serving.tensorParallel to the GPUs of all machines"
        yield error(Reason.PARALLEL_SIZE, where, message, fix)
    if worker.cache and worker.cache.access_mode == "ReadWriteOnce":
        message, path = "several machines must read the weights", ("cache", "accessMode")
        yield error(Reason.VOLUME_UNREACHABLE, path, message, "Use ReadWriteMany")
    if values.get("distributed_executor_backend") == "ray":
        path = ("args", "distributed-executor-backend")
        yield error(Reason.FLAG_CONFLICT, path, "the machines are joined without Ray", "Remove it")
    if len(recipe.name) > MAX_GROUP_NAME:
        message = f"on several machines, a recipe's name has {MAX_GROUP_NAME} characters at most"
        yield error(Reason.INVALID_FIELD, where, message, "Shorten the name")


def router_findings(recipe: Recipe, worker: Worker) -> Iterator[Finding]:
    frontend, replicas = recipe.spec.frontend, recipe.spec.replicas
    has_cache = not (worker.serving and worker.serving.prefix_caching is False)
    if frontend.port != ENGINE_PORT:
        if frontend.router != "none":
            message = "the router sends to the engine, past the container on frontend.port"
            yield error(Reason.INVALID_FIELD, ("frontend", "router"), message, "Remove one of them")
    elif replicas > 1 and frontend.router == "none" and has_cache:
        yield warning(
            Reason.NO_ROUTER,
            ("replicas",),
            "the Service scatters a conversation over the replicas and their prefix caches",
            "If prompts start alike, set frontend.router to prefix",
        )
