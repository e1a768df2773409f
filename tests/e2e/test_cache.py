"""Weights and volumes. The numbers are those of the field faults that users of peers report."""

import json
import time

from e2e.site import CLAIM
from standin import models


def download_pod(site):
    return site.eventually(lambda: site.pods(pool="download"))[0]


def test_f1_a_shard_damaged_on_the_volume_is_fetched_again_before_any_engine_starts(site):
    repo = site.publish()
    site.apply()
    site.ready()
    before = repo.sent.copy()
    site.on_volume(f"next(P().rglob('{models.shard_name(0)}')).write_bytes(b'short')")
    site.delete("Pod", site.pod_names()[0], gracePeriodSeconds=0)
    site.eventually(lambda: repo.sent != before)
    site.ready()
    assert [name for name in repo.sent - before if "-of-" in name] == [models.shard_name(0)]
    assert site.chat("2+2=") == "4"


def test_f2_f7_f11_an_oomkilled_download_names_its_field_and_an_edit_makes_a_new_job(site):
    site.publish(stuck_on=models.shard_name(0))
    site.apply(download={"resources": {"limits": {"memory": "16Mi"}}})
    assert (
        "download.resources.limits.memory"
        in site.until("OutOfHostMemory", phase="Failed")["message"]
    )
    first = download_pod(site)
    assert "HIGH_PERFORMANCE" not in json.dumps(first)
    site.publish(stuck_on=None)
    site.edit(download={"resources": {"limits": {"memory": "2Gi"}}})
    site.ready()
    assert [
        pod["metadata"]["name"] != first["metadata"]["name"] for pod in site.pods(pool="download")
    ] == [True]


def test_f3_a_stalled_download_starts_again_by_itself(site):
    site.publish(faults=["stall"])
    site.apply(download={"env": {"MODELRECIPE_STALL_SECONDS": 3, "HF_HUB_DISABLE_XET": 1}})
    site.ready()
    assert download_pod(site)["status"]["containerStatuses"][0]["restartCount"] >= 1


def test_f4_f8_a_small_or_unwritable_volume_is_named_before_the_first_byte(site):
    repo = site.publish(files=models.checkpoint(size=2**20))
    site.claim("small", mountOptions=["size=1m"])
    site.claim("locked", mountOptions=["mode=0555"])
    site.apply("stated", cache={"size": "1Mi"})
    site.apply("measured", cache={"claimName": "small"})
    site.apply(
        "locked", cache={"claimName": "locked"}, pod={"securityContext": {"runAsUser": 4321}}
    )
    assert "1048576 bytes" in site.until("CacheTooSmall", "stated")["message"]
    assert "more bytes (2.0 MiB)" in site.until("VolumeFull", "measured", phase="Failed")["message"]
    assert "User 4321" in site.until("VolumeNotWritable", "locked", phase="Failed")["message"]
    assert repo.weight_bytes_sent == 0 and not site.names(CLAIM)
    pod = site.pods("locked", "download")[0]["spec"]
    assert pod["securityContext"]["fsGroup"] == 1000 and "initContainers" not in pod


def test_f5_each_token_mistake_has_its_own_reason_and_the_token_shows_nowhere(site):
    site.publish(token="hf_thesecret")
    site.apply("tokenless")
    site.apply(tokenSecret={"name": "hf"})
    assert "Stalled" not in site.until("TokenSecretMissing")
    site.secret("hf", OTHER="x")
    site.retry()
    site.until("TokenKeyMissing")
    site.secret("hf", HF_TOKEN="hf_wrong")
    site.retry()
    site.until("AccessDenied", phase="Failed")
    site.secret("hf", HF_TOKEN="hf_thesecret\n")
    site.ready()
    site.retry("tokenless")
    time.sleep(1)
    site.until("AccessDenied", "tokenless")
    everything = [site.list(kind) for kind in ("ModelRecipe", "Pod", "Job", "Event", "ConfigMap")]
    logs = [site.log(pod["metadata"]["name"]) for pod in site.list("Pod")]
    assert "thesecret" not in f"{everything} {logs} {site.operator.log()}"


def test_f6_with_the_hub_down_pods_restart_edits_arrive_and_a_pinned_recipe_returns(site):
    repo = site.publish()
    site.apply()
    site.ready()
    repo.status, sent = 503, repo.weight_bytes_sent
    site.restart_operator()
    site.edit(serving={"contextLength": 4096})
    site.ready()
    mounts = site.pods()[0]["spec"]["containers"][0]["volumeMounts"]
    assert next(mount for mount in mounts if mount["mountPath"] == "/cache")["readOnly"]
    site.delete("ModelRecipe", "m")
    site.apply("unpinned")
    site.apply(revision=repo.main)
    assert "Stalled" not in site.until("HubUnreachable", "unpinned")
    status = site.ready()
    assert "all were cached" in status["Downloaded"]["message"]
    assert status["findings"][0]["code"] == "FactsUnavailable" and repo.weight_bytes_sent == sent


def test_f9_f10_a_node_local_volume_is_made_by_a_free_gpu_and_replicas_stay_with_it(site):
    site.pose_as("B200", "B200", "B200", count=2)
    site.pose(site.nodes[0], "B200", 1)
    site.pose(site.nodes[2], "B200", 1)
    site.occupy(site.nodes[0])
    site.occupy(site.nodes[2])
    site.apply(replicas=2)
    site.ready(readyReplicas=2)
    assert {pod["spec"]["nodeName"] for pod in (*site.pods(), download_pod(site))} == {
        site.nodes[1]
    }
    assert "gpu" not in str(download_pod(site)["spec"]["containers"][0]["resources"])
    site.delete("Pod", f"tenant-{site.nodes[0]}")
    site.edit(replicas=3)
    site.eventually(lambda: "PersistentVolume's node affinity" in site.until("Serving")["message"])


def test_f10_pods_of_an_attachable_readwriteonce_volume_share_a_node(site):
    site.pose_as("B200", "B200", "B200", count=3)
    site.apply(replicas=3, cache={"storageClassName": site.storage_class("disk.example")})
    site.ready(readyReplicas=3)
    assert len({pod["spec"]["nodeName"] for pod in site.pods()}) == 1


def test_readwritemany_downloads_with_no_gpu_node_and_spreads_replicas(site):
    site.pose_as()
    site.apply(replicas=2, cache={"storageClassName": site.storage_class()})
    assert site.until("NoRoom")["Downloaded"]["status"] == "True"
    assert site.get(CLAIM, "m-cache")["spec"]["accessModes"] == ["ReadWriteMany"]
    site.pose_as("B200", "B200")
    site.ready(readyReplicas=2)
    slots = "print(*sorted(p.name for p in P('modelrecipe/compiled').glob('b200-*/slot-?')))"
    assert site.on_volume(slots) == "slot-0 slot-1"
    assert site.frontend("/standin").json()["env"]["TRITON_CACHE_DIR"].startswith("/compiled/slot-")


def test_two_recipes_on_the_installations_shared_claim_fetch_once(site, reinstall):
    reinstall(cacheDefaults={"claimName": "model-cache"})
    files = models.checkpoint(size=2**19)
    repo = site.publish(files=files, rate=2**19)
    site.apply("a")
    site.apply("b")
    site.until("ClaimMissing", "a")
    site.claim("model-cache")
    site.ready("a")
    site.ready("b")
    assert repo.weight_bytes_sent == sum(len(c) for name, c in files.items() if "-of-" in name)
    assert not site.names(CLAIM)


def test_a_model_on_the_users_volume_needs_no_hub_and_no_job(site):
    site.claim("models")
    site.on_volume("P('mine').mkdir(); P('mine/config.json').write_text('{}')", "models")
    site.apply(model="pvc://models/mine")
    site.apply("typo", model="pvc://models/mien")
    assert site.ready()["Downloaded"]["reason"] == "WeightsProvided"
    assert "/volumes/models/mien does not exist" in site.until("NoWeights", "typo")["message"]
    assert not site.names("Job") and not site.names(CLAIM)
    assert site.mirror.repos[site.model].requests == 0


def test_a_claim_deleted_and_made_anew_is_filled_again(site):
    repo = site.publish()
    site.apply()
    site.ready()
    old, sent = site.get(CLAIM, "m-cache")["metadata"]["uid"], repo.weight_bytes_sent
    site.delete(CLAIM, "m-cache")
    site.eventually(lambda: "being deleted" in site.until("Serving")["message"])
    site.delete("Pod", site.pod_names()[0], gracePeriodSeconds=0)
    site.eventually(lambda: repo.weight_bytes_sent == 2 * sent)
    site.ready()
    assert site.get(CLAIM, "m-cache")["metadata"]["uid"] != old
    assert not site.events("WeightsMissing")


def test_the_volume_grows_and_old_weights_are_pruned_but_not_the_users_files(site):
    for suffix in ("-b", "-c"):
        site.publish(suffix, models.checkpoint(seed=suffix))
    site.apply(cache={"storageClassName": site.storage_class(allowVolumeExpansion=True)})
    site.ready()
    assert site.get(CLAIM, "m-cache")["spec"]["resources"]["requests"]["storage"] == "11Gi"
    site.on_volume(
        "P('notes.txt').touch(); (next(P().rglob('config.json')).parent / 'mine').touch()"
    )
    site.edit(model=f"{site.model}-b", cache={"size": "20Gi"})
    site.ready()
    assert site.get(CLAIM, "m-cache")["status"]["capacity"]["storage"] == "20Gi"
    site.edit(model=f"{site.model}-c")
    site.ready()
    assert [row["model"] for row in site.cli_json("cache", "m-cache")] == [
        f"{site.model}-b",
        f"{site.model}-c",
    ]
    assert (
        site.on_volume("print(P('notes.txt').exists(), len(list(P().rglob('mine'))))") == "True 1"
    )


def test_the_cache_command_lists_and_prunes(site):
    site.claim("shared")
    site.publish("-b", models.checkpoint(seed=1))
    site.apply("gone", replicas=0)
    site.apply("left", replicas=0, cache={"claimName": "shared"}, model=f"{site.model}-b")
    site.apply("kept", replicas=0, cache={"claimName": "shared"})
    for name in ("gone", "left", "kept"):
        site.until("ScaledToZero", name)
    site.delete("ModelRecipe", "gone")
    site.delete("ModelRecipe", "left")
    site.eventually(lambda: len(site.names("ControllerRevision")) == len(site.names("Pod")) == 1)
    states = {row["claim"]: row["state"] for row in site.cli_json("cache")}
    assert states == {"gone-cache": "recipe gone", "shared": "in use"}
    states = {row["model"]: row["state"] for row in site.cli_json("cache", "shared")}
    assert states == {site.model: "in use", f"{site.model}-b": "unused"}
    assert [row["model"] for row in site.cli_json("cache", "shared", "--prune")] == [site.model]
    assert "deleted" in site.cli("cache", "--prune").stdout
    site.eventually(lambda: [claim["metadata"]["name"] for claim in site.list(CLAIM)] == ["shared"])


def test_progress_shows_finely_in_the_cli_and_coarsely_in_status(site):
    site.publish(files=models.checkpoint(size=2**22), rate=2**23 / 18)
    site.apply()
    site.until("Downloading")
    watch, writes = (
        site.cli("status", "m", "--watch", background=True),
        site.metric("api_writes_total"),
    )
    try:
        assert any("MiB of 8.0 MiB at" in line and "left" in line for line in watch.stdout)
    finally:
        watch.kill()
    site.eventually(lambda: "%" in site.until("Downloading")["message"])
    site.until("Starting")
    assert site.metric("api_writes_total") - writes < 20


def test_the_image_is_pulled_on_the_targets_node_while_the_weights_download(site):
    site.pose_as("H200", "B200")
    repo = site.publish(stuck_on=models.shard_name(0))
    site.apply(cache={"storageClassName": site.storage_class()})
    (pull,) = site.eventually(
        lambda: [p for p in site.pods(pool="pull") if p["status"]["phase"] == "Succeeded"]
    )
    container = pull["spec"]["containers"][0]
    assert (pull["spec"]["nodeName"], container["image"][:16]) == (
        site.nodes[1],
        "vllm/vllm-openai",
    )
    assert "gpu" not in str(container["resources"])
    site.until("Downloading")
    repo.stuck_on = None
    site.ready()


def test_a_mirror_without_hashes_is_said_in_status(site):
    site.publish(has_tree=False)
    site.apply()
    assert site.ready()["Downloaded"]["reason"] == "WeightsUnhashed"
