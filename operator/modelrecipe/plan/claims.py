"""Which claim a target uses, and keeping that claim as it should be."""

from collections.abc import Callable, Mapping

from modelrecipe.api import names
from modelrecipe.api.base import Json, quantity
from modelrecipe.api.reasons import Reason
from modelrecipe.api.worker import Cache
from modelrecipe.plan.draft import Draft, Obstacle, Write
from modelrecipe.plan.observed import annotation, created, is_leaving, label, name, owner, uid
from modelrecipe.render import objects
from modelrecipe.render.objects import MANY, ONCE
from modelrecipe.render.revision import Revision

# Provisioners whose volumes are always file systems that many nodes can mount.
_SHARING = (
    "cephfs",
    "csi.juicefs.com",
    "csi.vastdata.com",
    "csi.weka.io",
    "efs.csi.aws.com",
    "file.csi.azure.com",
    "filestore.csi.storage.gke.io",
    "fsx.csi.aws.com",
    "kubernetes.io/azure-file",
    "lustre",
    "nfs",
    "smb.csi.k8s.io",
)
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def _class_of(classes: Mapping[str, Json], wanted: str | None) -> Json | None:
    if wanted:
        return classes.get(wanted)
    defaults = (found for found in classes.values() if annotation(found, _DEFAULT_CLASS) == "true")
    return max(defaults, key=created, default=None)


def access_mode(classes: Mapping[str, Json], cache: Cache) -> str:
    provisioner = (_class_of(classes, cache.storage_class_name) or {}).get("provisioner", "")
    return cache.access_mode or (MANY if any(p in provisioner for p in _SHARING) else ONCE)


def is_shareable(claim: Json) -> bool:
    return not {MANY, "ReadOnlyMany"}.isdisjoint(claim["spec"]["accessModes"])


def has_a_place(claim: Json) -> bool:
    return bool(claim["spec"].get("volumeName") or annotation(claim, _SELECTED_NODE))


def choose(draft: Draft, cache: Cache, gpu: str, is_stored: Callable[[str], bool]) -> str:
    """A ReadWriteOnce volume may be tied to a node or zone, so it serves one GPU type."""
    if cache.claim_name:
        return cache.claim_name
    first = names.child(draft.recipe.name, "cache")
    by_gpu = f"{first}-{names.slug(gpu, 20)}"
    last = f"{by_gpu}-{names.digest(cache.storage_class_name, cache.access_mode)}"
    existing = {choice: draft.observed.claim(choice) for choice in (first, by_gpu, last)}

    def suits(claim: Json) -> bool:
        spec = claim["spec"]
        return label(claim, names.RECIPE) != draft.recipe.name or (  # a stranger's is reported
            cache.storage_class_name in (None, spec.get("storageClassName"))
            and cache.access_mode in (None, *spec["accessModes"])
            and (is_shareable(claim) or annotation(claim, names.GPU) == gpu)
        )

    usable = [choice for choice, claim in existing.items() if claim is None or suits(claim)]
    return min(usable or [last], key=lambda choice: (not is_stored(choice), not existing[choice]))


def await_claims(draft: Draft, cache: Cache, wanted: list[str], own: str | None) -> Obstacle | None:
    """What must exist before a revision is frozen, since its access modes shape the pods."""
    for missing in (claim for claim in wanted if claim != own and not draft.observed.claim(claim)):
        message = f"The claim {missing} does not exist -- Create it, or correct the recipe."
        return Obstacle(Reason.CLAIM_MISSING, message, "Placing")
    if own is None:
        return None
    if claim := draft.observed.claim(own):
        message = f"The claim {own} is not this recipe's -- Rename one, or set cache.claimName."
        is_ours = label(claim, names.RECIPE) == draft.recipe.name
        return None if is_ours else Obstacle(Reason.NAME_TAKEN, message)
    if _class_of(draft.observed.classes, cache.storage_class_name):
        return None
    which = f"StorageClass {cache.storage_class_name}" if cache.storage_class_name else None
    offered = ", ".join(sorted(draft.observed.classes)) or "none"
    message = (
        f"There is no {which or 'default StorageClass'} -- Set cache.storageClassName"
        f" (the cluster has: {offered}), or cache.claimName."
    )
    return Obstacle(Reason.STORAGE_CLASS_MISSING, message, "Placing")


def ensure(draft: Draft, revision: Revision, cache: Cache) -> Json | Obstacle:
    """The revision's cache claim, once it can take weights."""
    assert revision.claim
    own = None if cache.claim_name else revision.claim
    if obstacle := await_claims(draft, cache, [revision.claim], own):
        return obstacle
    claim = draft.observed.claim(revision.claim)
    if claim is None:
        mode = access_mode(draft.observed.classes, cache)
        size = objects.claim_size(revision, cache, mode)
        new = objects.claim(
            draft.recipe, revision.claim, revision.gpu, size, mode, cache.storage_class_name
        )
        new["metadata"] |= {"ownerReferences": draft.owners} if cache.retain is False else {}
        if all(name(write.body) != revision.claim for write in draft.writes):
            draft.writes.append(Write("create", new))
        return Obstacle(Reason.PLACING, f"Creating the claim {revision.claim}.", "Placing")
    if is_leaving(claim):
        message = (
            f"The claim {revision.claim} is being deleted -- Delete its pods to get a new one."
        )
        return Obstacle(Reason.CLAIM_TERMINATING, message, "Placing")
    if own:
        size = objects.claim_size(revision, cache, MANY if is_shareable(claim) else ONCE)
        _grow(draft, claim, size, bool(cache.size or revision.size))
    return claim


def _grow(draft: Draft, claim: Json, size: str, is_known: bool) -> None:
    spec = claim["spec"]
    can_grow = draft.observed.classes.get(spec.get("storageClassName"), {}).get(
        "allowVolumeExpansion"
    )
    is_bound = claim["status"].get("phase") == "Bound"
    if (
        can_grow
        and is_bound
        and is_known
        and quantity(size) > quantity(spec["resources"]["requests"]["storage"])
    ):
        draft.patch(claim, {"spec": {"resources": {"requests": {"storage": size}}}})


def set_retention(draft: Draft, claim: Json, retain: bool) -> None:
    """A claim that is to go with its recipe is owned by it; a kept one has no owner."""
    wanted = None if retain else uid(draft.observed.resource)
    if owner(claim) != wanted and not is_leaving(claim):
        draft.patch(claim, {"metadata": {"ownerReferences": None if retain else draft.owners}})


def provisioning_trouble(draft: Draft, claim: Json) -> Obstacle | None:
    if claim["status"].get("phase") == "Bound":
        return None
    draft.poll(created(claim))
    for event in reversed(draft.observed.events.get(uid(claim), ())):
        if event.get("type") == "Warning":
            message = f"{event.get('message', '')[:400]} -- Check cache and the StorageClass."
            return Obstacle(Reason.VOLUME_PENDING, message, "Placing")
    return None
