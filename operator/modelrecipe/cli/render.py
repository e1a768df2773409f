"""`modelrecipe render`."""

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.installation import Installation
from modelrecipe.api.worker import Cache
from modelrecipe.cli.inputs import read_installation, read_recipes
from modelrecipe.cli.output import Fault, Usage, say
from modelrecipe.cli.preflight import as_text, preflight
from modelrecipe.cli.yaml_output import print_objects
from modelrecipe.pods.order import Order
from modelrecipe.render import dynamo, jobs, objects, router
from modelrecipe.render.worker import freeze
from modelrecipe.resolve.settings import Settings


def manifests(settings: Settings, installation: Installation, for_dynamo: bool) -> list[Json]:
    """What the operator makes for this target, in a cluster with a ReadWriteOnce default class."""
    recipe, worker = settings.recipe, settings.candidate.worker
    cache = worker.cache or Cache()
    claim = cache.claim_name or names.child(recipe.name, "cache") if settings.sources.refs else None
    is_shared = for_dynamo or (worker.nodes or 1) > 1  # Dynamo's frontend reads the tokenizer
    mode = cache.access_mode or (objects.MANY if is_shared else objects.ONCE)
    revision = freeze(settings, claim, [claim] if claim and mode == objects.ONCE else [], {})
    made = []
    if claim and not cache.claim_name:
        size = objects.claim_size(revision, cache, mode)
        made.append(
            objects.claim(recipe, claim, revision.gpu, size, mode, cache.storage_class_name)
        )
    if claim:
        order, identity = (
            Order(parts=revision.parts, hub=installation.hub),
            jobs.weights_id(revision, claim),
        )
        made.append(jobs.download_job(recipe, revision, installation, order, identity))
    replicas = 0 if recipe.spec.suspend else recipe.spec.replicas
    if for_dynamo:
        return [
            *made,
            *dynamo.files(settings, revision),
            dynamo.graph(settings, revision, replicas),
        ]

    is_routed = recipe.spec.frontend.is_routed
    made += [
        objects.files(recipe, revision),
        objects.workers(recipe, revision, replicas, "surge"),
        objects.service(recipe, names.ROUTER_POOL if is_routed else names.WORKER_POOL),
        *([objects.disruption_budget(recipe)] if replicas > 1 else []),
    ]
    if is_routed:
        made += [
            *router.access(recipe),
            router.configuration(recipe),
            router.workers_service(recipe),
        ]
        made.append(router.deployment(recipe, revision, installation, replicas))
    return made


def _validate(made: list[Json]) -> None:
    try:
        import kubernetes_validate
    except ImportError:
        raise Usage(
            "--validate needs the `validate` extra, which holds kubernetes-validate"
        ) from None
    custom = ("LeaderWorkerSet", "DynamoGraphDeployment")
    for kind in dict.fromkeys(obj["kind"] for obj in made if obj["kind"] in custom):
        say(f"No {kind} was validated, since its schema is no part of Kubernetes.")
    for obj in (obj for obj in made if obj["kind"] not in custom):
        try:
            kubernetes_validate.validate(obj, kubernetes_validate.latest_version(), strict=True)
        except kubernetes_validate.ValidationError as invalid:
            place = ".".join(map(str, invalid.path))
            raise Fault(
                f"{obj['kind']} {obj['metadata']['name']}: {place}: {invalid.message}"
            ) from None


def run(
    file: str,
    gpu: str | None,
    target: str | None,
    offline: bool,
    validate: bool,
    for_dynamo: bool,
    config: str | None,
) -> None:
    installation, made, failed = read_installation(config), [], False
    written = [found for found in read_recipes(file) if found.recipe or found.findings]
    if not written:
        raise Fault(f"No ModelRecipe in {file}.")
    for recipe in preflight(written, installation, gpu, target, offline, for_dynamo):
        chosen = next((settings for settings in recipe.targets if not settings.errors), None)
        tried = recipe.targets[: recipe.targets.index(chosen) + 1] if chosen else recipe.targets
        for row in recipe.rows(tried):
            say(as_text(row))
        failed |= chosen is None
        made += manifests(chosen, installation, for_dynamo) if chosen else []
    if failed:
        raise Fault("Nothing was rendered.")
    if validate:
        _validate(made)
    print_objects(made)
