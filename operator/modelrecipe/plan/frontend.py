"""Points the Service at the router while that is ready, and at the workers otherwise."""

from modelrecipe.api import names
from modelrecipe.api.reasons import Reason
from modelrecipe.plan import pods, room
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.history import Entry
from modelrecipe.plan.observed import condition, is_leaving, uid
from modelrecipe.render import objects, router


def serve(draft: Draft, running: Entry | None) -> Obstacle | None:
    """Returns why a router that is wanted takes no traffic."""
    recipe, obstacle = draft.recipe, None
    is_wanted = recipe.spec.frontend.is_routed and running is not None
    if is_wanted and running:
        obstacle = _run_router(draft, running)
    pool = names.ROUTER_POOL if is_wanted and obstacle is None else names.WORKER_POOL
    draft.ensure(objects.service(recipe, pool))
    return obstacle if draft.replicas else None


def _run_router(draft: Draft, running: Entry) -> Obstacle | None:
    recipe = draft.recipe
    for needed in (*router.access(recipe), router.configuration(recipe)):
        draft.ensure(needed, mutable=needed["kind"] != "ConfigMap")
    deployment = None
    if direct := draft.ensure(router.workers_service(recipe)):
        address = direct["spec"].get("clusterIP", "")
        deployment = draft.ensure(
            router.deployment(recipe, running.revision, draft.installation, draft.replicas, address)
        )
    else:  # the next pass knows its address
        draft.wanted.add(("Deployment", router.pool_name(recipe.name)))
    own = [pod for pod in draft.observed.pods(names.ROUTER_POOL) if pods.is_live(pod)]
    if deployment and not is_leaving(deployment) and any(map(pods.is_ready, own)):
        return None

    refusal = condition(deployment, "ReplicaFailure") if deployment else None
    troubles = (pods.trouble(pod, draft.observed.events.get(uid(pod), [])) for pod in own)
    found = (
        (refusal and room.of_refusal(refusal.get("message", "")))
        or room.of_pods(draft, own)
        or next(filter(None, troubles), None)
    )
    meanwhile = "Requests go straight to the workers meanwhile."
    if not found:
        return Obstacle(Reason.STARTING, f"The router is starting. {meanwhile}", "Updating")
    cause = found.message.partition(" -- ")[0]
    message = f"The router cannot run: {cause} -- Describe its pod or Deployment. {meanwhile}"
    return Obstacle(found.reason, message, "Updating")
