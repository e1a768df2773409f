"""The real router behind real nginx, in front of stand-in engines."""

import json
import time

import pytest

from e2e.load import streaming_load

ROUTED = {"frontend": {"router": "prefix"}}
PROMPTS = [letter * 300 for letter in "abcdefgh"]
SLOW = {"STANDIN_TOKEN_SECONDS": 0.05}
CALLS = """
import http.client, json, time
from concurrent.futures import ThreadPoolExecutor
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {}}}]
def call(path, body=None, key="sk-verysecret", host="m-frontend", port=8000):
    connection = http.client.HTTPConnection(host, port, timeout=20)
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        reply = connection.getresponse()
    except ConnectionRefusedError:
        return "refused", None
    text = reply.read()
    return reply.status, json.loads(text) if reply.status == 200 and text else None
def chat(text, key="sk-verysecret", **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": text}], **fields}
    return call("/v1/chat/completions", body, key)
"""


def evaluate(site, expression):
    """From a pod, since the API server's proxy drops keys."""
    return json.loads(site.run_pod(f"{CALLS}\nprint(json.dumps({expression}))"))


def routed(site, **fields):
    status = site.ready(**fields)
    time.sleep(1.5)  # the Service's endpoints follow late
    return status


def answerers(site, prompts):
    """Each is asked while those before still run, since idle workers tie."""
    ask = "lambda n, t: time.sleep(n / 20) or chat(t, standin_seconds=1, tools=TOOLS)[1]['host']"
    return evaluate(site, f"list(ThreadPoolExecutor(16).map({ask}, range(99), {prompts}))")


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_it_keeps_prefixes_together_and_none_of_its_traps_is_open(site, engine):
    site.secret("key", API_KEY="sk-verysecret")
    site.apply(engine=engine, replicas=2, apiKeySecret={"name": "key"}, **ROUTED)
    routed(site, readyReplicas=2)
    first = answerers(site, PROMPTS)
    assert len(set(first)) == 2
    again = f"[chat(text + ' and more', tools=TOOLS)[1]['host'] for text in {PROMPTS}]"
    assert evaluate(site, again) == first

    body = {"model": "m", "prompt": "x", "novel": 1}
    admin = [
        "/add_worker?url=http://m-direct:8000",
        "/remove_worker?url=x",
        "/workers",
        "/flush_cache",
    ]
    admin += ["/v1/../flush_cache", "/v1/%2e%2e/workers", "/v1/completions/../../workers"]
    assert set(evaluate(site, f"[call(path, {body})[0] for path in {admin}]")) == {404}
    (pod,) = site.pods(pool="router")
    address = pod["status"]["podIP"]
    direct = f"[call('/workers', host={address!r}, port=p)[0] for p in (30000, 30001, 29000)]"
    assert evaluate(site, direct) == ["refused"] * 3

    paths = ["/v1/completions", "/v1/embeddings", "/v1/responses", "/v1/messages"]
    keyless = f"[call(path, {body}, None)[0] for path in {paths} * 10]"
    keyless += " + [call('/v1/models', key=None)[0]]"
    assert set(evaluate(site, keyless)) == {401}
    replies = evaluate(site, f"[call(path, {body}) for path in {paths}] + [chat('x', novel=1)]")
    assert [(status, reply["request"]["novel"]) for status, reply in replies] == [(200, 1)] * 5
    assert evaluate(site, "chat('x', tools='a form that the router does not know')[0]") == 200

    account = f"--as=system:serviceaccount:{site.namespace}:m-router"
    rights = site.kubectl("auth", "can-i", "--list", account).stdout
    assert [line.split()[0] for line in rights.splitlines() if "list" in line] == ["pods"]
    assert "verysecret" not in json.dumps(pod) and "API_KEY" not in json.dumps(pod)


def test_it_follows_replicas_and_never_sends_to_an_unproved_pod(site):
    site.apply(env=SLOW, **ROUTED)
    routed(site)
    with streaming_load(site, clients=2) as answers:
        site.edit(env={"STANDIN": "garbage"})
        site.until("WrongAnswer", phase="RolledBack")
        site.edit(env={"STANDIN": None, "NEW": 1})
        site.ready()
    assert len(set(answers)) == 1 and answers[0].startswith("Hello")

    site.edit(replicas=2)
    routed(site, readyReplicas=2)
    sick, well = site.pod_names()
    assert set(answerers(site, PROMPTS)) == {sick, well}
    site.http.post(site.path("Pod", f"{sick}:8000", "proxy/standin"), json={"healthy": False})
    site.until("Serving", readyReplicas=1)
    time.sleep(1.5)
    assert set(answerers(site, PROMPTS)) == {well}


def test_turning_it_on_or_off_loses_no_request_and_restarts_no_worker(site):
    site.apply(env=SLOW, replicas=2)
    assert site.ready(readyReplicas=2)["findings"][0]["code"] == "NoRouter"
    workers = site.pod_names()
    with streaming_load(site) as answers:
        site.edit(**ROUTED)
        routed(site)
        assert site.frontend("/readiness").json()["healthy_workers"] == 2
        site.assert_quiet(2)
        site.edit(frontend={"router": "none"})
        site.eventually(lambda: not site.names("ServiceAccount"))
    assert len(set(answers)) == 1 and answers[0].startswith("Hello") and site.pod_names() == workers
    assert site.names("Service") == ["m-frontend"] and not site.pods(pool="router")


def test_a_router_that_lost_its_label_unseen_still_goes(site):
    site.apply(**ROUTED)
    site.ready()
    site.operator.kill()
    site.kubectl("label", "deployment/m-router", "modelrecipe.dev/recipe-")
    site.edit(frontend={"router": "none"})
    site.operator.start()
    site.eventually(lambda: site.get("Deployment", "m-router") is None, 30)
    site.eventually(lambda: site.names("Service") == ["m-frontend"])


def test_killing_a_worker_loses_only_the_requests_that_ran_on_it(site):
    site.apply(env=SLOW, replicas=2, **ROUTED)
    routed(site, readyReplicas=2)
    with streaming_load(site, clients=6) as answers:
        time.sleep(2)
        (victim,) = answerers(site, ["Hello"])
        url = site.path("Pod", f"{victim}:8000", "proxy/standin")
        running = site.http.post(url, json={"die": True}).json()["running"]
        site.until("Serving", readyReplicas=1)
        site.ready(readyReplicas=2)
    lost = [answer for answer in answers if not answer.startswith("Hello")]
    assert 0 < len(lost) <= running, lost


def test_without_its_router_a_recipe_says_so_and_still_answers(site, reinstall):
    reinstall(registries={"vllm/vllm-router": "nowhere.example/missing"})
    site.apply(**ROUTED)
    assert "straight to the workers" in site.until("ImagePullFailed")["message"]
    assert site.chat("2+2=") == "4"
