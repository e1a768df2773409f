"""Workers on several machines, and recipes for Dynamo."""

import json

import pytest
import yaml

from cluster import tools
from cluster.node.sandbox import expand
from modelrecipe.engines import ENGINES
from modelrecipe.engines.catalogue import Release, versions
from modelrecipe.render.worker import freeze
from standin import models
from unit.meaning import meaning
from unit.support import (
    SHARED,
    flags,
    modelrecipe,
    needs_shared_data,
    resource,
    settings,
    sglangs_complaint,
)

FLAGSHIP = tools.ROOT / "manifests/recipes/qwen3.6-35b-a3b.yaml"
GROUP = {"LWS_WORKER_INDEX": "1", "LWS_LEADER_ADDRESS": "m-worker-0.m-worker.ns"}


def group_commands(**spec):
    revision = freeze(settings(nodes=2, serving={"tensorParallel": 16}, **spec), "c", [], {})
    templates = (revision.worker, revision.followers.template)
    return [[expand(w, GROUP) for w in t["spec"]["containers"][0]["args"]] for t in templates]


def codes(resolved):
    return [(finding.severity, finding.code) for finding in resolved.findings]


@pytest.mark.parametrize("engine", ENGINES)
def test_every_catalogued_version_has_the_flags_that_join_a_group(engine):
    for version in versions(engine):
        for command in group_commands(engine=engine, engineVersion=version):
            assert {f"--{flag}" for flag in flags(command) if flag} <= Release(
                engine, version
            ).options.keys()
            assert (flags(command)["nnodes"], flags(command)["node-rank"]) == ("2", "1")


def test_sglangs_real_parser_takes_the_leaders_and_the_followers_command():
    commands = [words[3:] for words in group_commands(engine="sglang", engineVersion="0.5.16")]
    complaint = sglangs_complaint([*commands, [*commands[0], "--node-rank=x"]])
    assert complaint.endswith("--node-rank: invalid int value: 'x'")


def test_the_fit_counts_all_machines_and_each_pod_asks_for_its_share():
    large = {"gpu": "GB10", "facts": models.facts(weights=150e9)}
    assert ("error", "DoesNotFit") in codes(settings(**large))
    two = settings(**large, nodes=2, serving={"tensorParallel": 2, "contextLength": 8192})
    assert (two.errors, two.gpu_count, two.gpus) == ([], 1, 2)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"nodes": 2}, "2 machines cannot share"),
        ({"nodes": 2, "gpuCount": 1, "serving": {"tensorParallel": 4}}, "a replica has 2"),
        ({"nodes": 2, "cache": {"accessMode": "ReadWriteOnce"}}, "Use ReadWriteMany"),
        ({"nodes": 2, "args": {"distributed-executor-backend": "ray"}}, "without Ray"),
        ({"nodes": 2, "name": "m" * 41}, "40 characters"),
        ({"args": {"nnodes": 2}}, "Use nodes"),
        ({"targets": [{"gpus": ["B200"]}, {"gpus": ["H100"], "nodes": 2}]}, "either all targets"),
        ({"frontend": {"router": "prefix", "port": 8200}}, "past the container"),
    ],
)
def test_refusals(spec, cause):
    result = modelrecipe("check", "--offline", "-", input=json.dumps(resource(model="a/b", **spec)))
    assert result.exit_code == 1 and cause in result.stdout


def test_a_router_is_suggested_only_where_it_would_help():
    assert codes(settings(replicas=2)) == [("warning", "NoRouter")]
    assert not codes(settings(replicas=2, frontend={"router": "prefix"}))
    assert not codes(settings(replicas=2, serving={"prefixCaching": False}))


def test_nothing_that_an_author_wrote_runs_beside_the_routers_token():
    pod = {"containers": [{"name": "mine", "image": "mine"}], "labels": {"mine": "mine"}}
    pod |= {"volumes": [{"name": "mine", "emptyDir": {}}], "annotations": {"mine": "mine"}}
    spec = {"image": "mine", "env": {"A": "mine"}, "pod": pod, "frontend": {"router": "prefix"}}
    text = modelrecipe(
        "render", "--offline", "--validate", "-", input=json.dumps(resource(model="a/b", **spec))
    ).stdout
    worker, router = (o for o in yaml.safe_load_all(text) if o["kind"] == "Deployment")
    assert "mine" not in json.dumps(router) and "serviceAccount" not in json.dumps(worker)


def dynamo(recipe, *options):
    result = modelrecipe("render", "--offline", "--dynamo", "-", *options, input=recipe)
    assert result.exit_code == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def main_of(component):
    return component["podTemplate"]["spec"]["containers"][0]


@needs_shared_data
@pytest.mark.parametrize("gpu", ["B200", "GB200", "H200"])
def test_the_flagship_for_dynamo_means_what_upstreams_manifests_do(gpu):
    folder = SHARED / "dynamo-recipes/recipes/qwen3.6-35b-a3b"
    upstream = yaml.safe_load((folder / f"sglang/agg-{gpu.lower()}-mtp/deploy.yaml").read_text())
    claim, job, graph = dynamo(FLAGSHIP.read_text(), "--gpu", gpu)
    their_claim = yaml.safe_load((folder / "model-cache/model-cache.yaml").read_text())
    assert claim["spec"]["accessModes"] == their_claim["spec"]["accessModes"]
    assert (graph["apiVersion"], graph["spec"]["backendFramework"]) == (
        upstream["apiVersion"],
        "sglang",
    )

    commands = []
    for ours, theirs in zip(
        graph["spec"]["components"], upstream["spec"]["components"], strict=True
    ):
        assert (ours["type"], ours["replicas"]) == (theirs["type"], theirs["replicas"])
        assert main_of(ours)["image"] == main_of(theirs)["image"]
        commands.append(
            [main_of(part)["command"] + main_of(part)["args"] for part in (ours, theirs)]
        )
    assert commands[0][0] == commands[0][1]
    our_flags, their_flags = (meaning("sglang", command) for command in commands[1])
    # Dynamo's frontend parses only with its own flags, which upstream's later manifest adds too.
    assert our_flags.pop("--dyn-reasoning-parser") == their_flags["reasoning_parser"]
    assert our_flags.pop("--dyn-tool-call-parser") == their_flags.pop("tool_call_parser")
    assert our_flags == their_flags and commands[1][0][:3] == commands[1][1][:3]

    model = flags(commands[1][1])["served-model-name"]
    assert model in flags(commands[1][0])["served-model-name"].split(",") and model in json.dumps(
        job
    )
    assert main_of(ours)["resources"]["limits"]["nvidia.com/gpu"] == "1"
    (product,) = theirs["podTemplate"]["spec"]["nodeSelector"].values()
    assert product in json.dumps(ours["podTemplate"]["spec"]["affinity"])
    assert all(v in main_of(ours)["env"] for v in main_of(theirs)["env"] if v["name"] != "HF_HOME")


def test_vllm_under_dynamo():
    serving = {
        "toolCallParser": "openai",
        "reasoningParser": "nemotron_v3",
        "chatTemplate": "{{ x }}",
    }
    spec = {
        "nodes": 2,
        "serving": serving | {"tensorParallel": 2},
        "frontend": {"router": "prefix"},
    }
    *_, files, graph = dynamo(json.dumps(resource(model="a/b", **spec)))
    frontend, worker = graph["spec"]["components"]
    given = flags(main_of(worker)["args"])
    assert (given["dyn-tool-call-parser"], given["dyn-reasoning-parser"]) == (
        "harmony",
        "nemotron_nano",
    )
    assert given["model"].startswith("/cache/") and given["custom-jinja-template"].startswith(
        "/files/"
    )
    assert not given.keys() & {
        "host",
        "port",
        "tool-call-parser",
        "enable-auto-tool-choice",
        "nnodes",
    }
    assert list(files["data"].values()) == ["{{ x }}"] and worker["multinode"] == {"nodeCount": 2}
    assert "kv" in main_of(frontend)["args"]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"apiKeySecret": {"name": "k"}}, "apiKeySecret"),
        ({"adapters": [{"name": "a", "path": "l"}]}, "adapters"),
        ({"args": {"allowed-origins": '["*"]'}}, "args.allowed-origins"),
        ({"engineVersion": "0.23.0"}, "engineVersion"),
        ({"image": "vllm/vllm-openai:v0.27.1"}, "image"),
        ({"serving": {"toolCallParser": "xlam"}}, "serving.toolCallParser"),
        ({"checks": {"toolCall": True}}, "checks"),
        ({"rollout": {"onFullPool": "Wait"}}, "rollout"),
        ({"frontend": {"service": {"type": "NodePort"}}}, "frontend.service"),
        ({"targets": [{"gpus": ["B70"]}]}, "targets[0].gpus"),
    ],
)
def test_what_dynamo_cannot_take_is_named(spec, field):
    result = modelrecipe(
        "render", "--offline", "--dynamo", "-", input=json.dumps(resource(model="a/b", **spec))
    )
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"UnsupportedByDynamo: spec.{field}:" in result.stderr
