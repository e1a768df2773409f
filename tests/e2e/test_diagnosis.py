"""When a pod does not come up, status and one Event name the cause and the field."""

import json

from standin import models

NO_KV = "ValueError: No available memory for the cache blocks."


def test_engine_failures_name_their_cause_once_and_show_no_secret(site):
    site.pose_as("B200", count=8)
    site.secret("key", API_KEY="sk-verysecret")
    cases = {
        "kv": ({"env": {"STANDIN": f"crash:{NO_KV}"}}, "DoesNotFit", "serving.contextLength"),
        "garbage": ({"env": {"STANDIN": "garbage"}}, "WrongAnswer", "0 of 7 known answers"),
        "memory": (
            {"env": {"STANDIN": "oom"}, "pod": {"resources": {"limits": {"memory": "200Mi"}}}},
            "OutOfHostMemory",
            "pod.resources.limits.memory",
        ),
        "leak": (
            {
                "engine": "sglang",
                "apiKeySecret": {"name": "key"},
                "env": {"STANDIN": "crash:KeyError: sk-verysecret"},
            },
            "EngineCrashed",
            "KeyError: [masked]",
        ),
    }
    for name, (spec, _, _) in cases.items():
        site.apply(name, **spec)
    for name, (_, reason, text) in cases.items():
        assert text in site.until(reason, name, phase="Failed")["message"]
    site.assert_quiet(6)  # F26, through the pods' restarts
    for _, reason, text in cases.values():
        assert [text in event["message"] for event in site.events(reason)] == [True]
    log = site.log(site.pod_names("leak")[0]) + site.log(site.pod_names("leak")[0], previous="true")
    assert "--api-key=[masked]" in log
    assert "verysecret" not in log + json.dumps([site.list("Event"), site.status("leak")])


def test_causes_outside_the_engine_are_named_and_clear_by_themselves(site):
    site.pose_as("B200", count=8)
    site.apply("image", image="no/such:1")
    site.apply("secret", apiKeySecret={"name": "key"})
    site.apply("file", files={"a": {"configMap": "later", "key": "a"}})
    site.apply("policy", pod={"securityContext": {"runAsUser": 0}})
    site.apply("selector", pod={"nodeSelector": {"zone": "none"}})
    assert "imagePullSecrets" in site.until("ImagePullFailed", "image", phase="Failed")["message"]
    assert '"key" not found' in site.until("ContainerConfig", "secret", phase="Starting")["message"]
    assert '"later" not found' in site.until("ContainerConfig", "file")["message"]
    assert "PodSecurity" in site.until("AdmissionRefused", "policy", phase="Failed")["message"]
    assert "node affinity/selector" in site.until("NoRoom", "selector")["message"]
    site.secret("key", API_KEY="sk-1234")
    site.create("ConfigMap", "later", data={"a": "text"})
    site.ready("secret")
    site.ready("file")


def test_a_quota_is_a_full_pool_and_never_a_failure(site):
    site.create("ResourceQuota", "gpus", spec={"hard": {"requests.nvidia.com/gpu": "0"}})
    site.eventually(lambda: site.get("ResourceQuota", "gpus")["status"])
    site.apply(cache={"storageClassName": site.storage_class()})
    assert "Stalled" not in site.until("QuotaExceeded")
    site.delete("ResourceQuota", "gpus")
    site.ready()


def test_f14_f16_the_engine_has_shared_memory_a_home_and_a_name_under_any_user(site):
    site.apply(pod={"shmSize": "3Gi", "securityContext": {"runAsUser": 54321}})
    site.ready()
    seen, spec = site.frontend("/standin").json(), site.pods()[0]["spec"]
    assert (seen["uid"], seen["env"]["USER"]) == (54321, "modelrecipe")
    assert {"medium": "Memory", "sizeLimit": "3Gi"} in [v.get("emptyDir") for v in spec["volumes"]]
    assert "hostIPC" not in spec and not any("api-access" in v["name"] for v in spec["volumes"])


def test_f15_a_slow_start_is_given_its_budget_and_a_hung_one_no_more(site):
    site.apply(env={"STANDIN_LOAD": 12}, rollout={"startupTimeout": "3h"})
    site.apply("hung", env={"STANDIN": "hang"}, rollout={"startupTimeout": "3s"})
    assert (
        "rollout.startupTimeout" in site.until("StartupTimeout", "hung", phase="Failed")["message"]
    )
    site.ready()
    assert site.pods()[0]["status"]["containerStatuses"][0]["restartCount"] == 0
    assert site.get("Deployment", "m-worker")["spec"]["progressDeadlineSeconds"] > 4 * 3600


def test_f17_f18_mtp_is_refused_without_tensors_and_reported_only_once_measured(site):
    site.pose_as("B200", count=3)
    site.publish(files=models.checkpoint(models.QWEN, mtp=True))
    site.publish("-stripped", models.checkpoint(models.QWEN))
    mtp = {"speculation": {"method": "mtp", "tokens": 3}}
    site.apply("stripped", model=f"{site.model}-stripped", **mtp)
    site.apply("dropped", engine="sglang", env={"STANDIN": "no-acceptance"}, **mtp)
    site.apply("unchecked", checks={"default": False}, **mtp)
    site.apply(**mtp)
    site.until("NoMtpTensors", "stripped")
    assert "stripped-cache" not in site.names("PersistentVolumeClaim")
    assert site.until("NotDrafting", "dropped")["speculation"] == "mtp:3 (configured)"
    unchecked = site.ready("unchecked", speculation="mtp:3 (configured)")
    assert "unproved" in unchecked["notes"][0]
    assert site.ready()["speculation"].startswith("mtp:3 (length 3.")
    screen = site.cli("status", "m")
    assert (
        screen.returncode == 0
        and "tokens/s" in screen.stdout
        and "of drafts, length 3." in screen.stdout
    )
    assert site.cli("status", "dropped").returncode == 1


def test_f25_ready_follows_the_pod_with_no_edit_and_less_context_is_noted(site):
    site.apply(serving={"contextLength": 8192}, env={"STANDIN": "short-context:4096"})
    status = site.ready()
    assert "4096 tokens of context, not 8192" in status["notes"][0]
    url = site.path("Pod", f"{site.pod_names()[0]}:8000", "proxy/standin")
    site.http.post(url, json={"healthy": False})
    site.until("Unhealthy", readyReplicas=0)
    site.http.post(url, json={"healthy": True})
    assert site.ready()["Checked"] == status["Checked"]


def test_chat_streams_with_the_api_key_and_keeps_a_conversation(site):
    site.secret("key", API_KEY="sk-1234\n")
    site.apply(apiKeySecret={"name": "key"})
    site.ready()
    assert site.frontend("/v1/models").status_code == 401
    assert site.cli("chat", "m", "2+2=").stdout.strip() == "4"
    assert len(site.cli("chat", "m", input="2+2=\nHello\n").stdout.splitlines()) == 2
    refused = site.cli("chat", "m", "Hi", "--model", "other")
    assert refused.returncode == 1 and "404" in refused.stderr
    assert "no ModelRecipe absent" in site.cli("chat", "absent", "Hi").stderr
