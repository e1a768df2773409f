"""The download program, with the real Hub client against a mirror that misbehaves."""

import fcntl
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from cluster import tools
from cluster.api import eventually
from modelrecipe.api.installation import HubAccess
from modelrecipe.hub import client, files, layout
from modelrecipe.hub.facts import Facts, Ref
from modelrecipe.hub.layout import Part
from modelrecipe.pods.volume import Volume
from standin import models
from standin.mirror import Mirror, Repo
from unit import downloads

FILES = models.checkpoint(size=2**20)
FIRST, SECOND = models.shard_name(0), models.shard_name(1)
WEIGHTS = len(FILES[FIRST]) + len(FILES[SECOND])


@dataclass
class Job:
    url: str
    repo: Repo
    part: Part
    volume: Path

    def start(self, *folders, **options):
        parts = [self.part.data() | {"folder": folder} for folder in ("", *folders)]
        return downloads.start(self.volume, self.url, parts, **options)

    def run(self, *folders, **options):
        return downloads.outcome(self.start(*folders, **options))["reason"]

    @property
    def snapshot(self):
        return self.volume / self.part.snapshot

    @property
    def is_marked(self):
        return (self.volume / self.part.marker).exists()

    def held(self):
        paths = (
            p for p in self.snapshot.rglob("*") if p.is_file() and "complete.json" not in p.name
        )
        return {str(path.relative_to(self.snapshot)): path.read_bytes() for path in paths}


@pytest.fixture
def publish(mirror, tmp_path):
    def make(content=FILES, suffix="", hub=mirror, **settings):
        name = f"org/{tmp_path.name}{suffix}".replace("__", "_") + "x"
        repo = hub.publish(name, content, **settings)
        return Job(hub.url, repo, Part(repo=name, commit=repo.main), tmp_path)

    return make


def test_only_what_the_engine_loads_is_fetched_and_only_once(publish):
    wanted = models.checkpoint(adapters=["loras/a"]) | {"1_Pooling/config.json": b"{}"}
    copies = ["pytorch_model.bin", "original/consolidated.pth", "onnx/model.onnx", "README.md"]
    copies += [
        "consolidated.safetensors",
        "model.safetensors",
        "q4.gguf",
        "loras/b/adapter_config.json",
    ]
    job = publish(wanted | dict.fromkeys(copies, b"{}"))
    assert job.run("loras/a") == "WeightsVerified"
    assert job.held() == wanted
    requests = job.repo.requests
    assert job.run("loras/a") == "WeightsVerified" and job.repo.requests == requests


def test_other_formats_are_fetched_where_they_are_the_only_or_the_wanted_one():
    def chosen(paths, **options):
        return [file.path for file in files.select([*map(files.File, paths)], "", (), **options)]

    assert chosen(["pytorch_model.bin", "tf_model.h5", "training_args.bin"]) == [
        "pytorch_model.bin"
    ]
    assert chosen(["consolidated.safetensors", "../escape", "/root"]) == [
        "consolidated.safetensors"
    ]
    both = ["consolidated.safetensors", "model.safetensors"]
    assert chosen(both, mistral=True) == ["consolidated.safetensors"]


@pytest.mark.parametrize("fault", ["truncate", "corrupt", 429, 500])
def test_f1_a_bad_transfer_is_made_again(publish, fault):
    job = publish(faults=[fault, fault])
    assert job.run() == "WeightsVerified"
    assert job.held() == FILES and not job.repo.faults


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("corrupt", "DownloadCorrupt"),
        (401, "AccessDenied"),
        (403, "AccessDenied"),
        (500, "HubUnreachable"),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_no_marker(publish, fault, reason):
    job = publish(faults=[fault] * 100)
    assert job.run() == reason
    assert not job.is_marked and not (job.snapshot / FIRST).exists()


def test_f1_a_killed_job_keeps_finished_files_and_sweeps_the_rest(publish):
    job = publish(stuck_on=SECOND)
    process = job.start()
    eventually(lambda: (job.snapshot / FIRST).exists() and list(job.snapshot.rglob("*.incomplete")))
    process.kill()
    process.wait()
    assert not job.is_marked
    job.repo.stuck_on = None
    assert job.run() == "WeightsVerified"
    assert job.held() == FILES and job.repo.sent[FIRST] == len(FILES[FIRST])


@pytest.mark.parametrize(
    "damage", [b"short", bytes(len(FILES[FIRST])), None], ids=["short", "wrong", "gone"]
)
def test_f1_a_file_damaged_later_is_the_only_one_fetched_again(publish, damage):
    job = publish()
    job.run()
    (job.snapshot / FIRST).write_bytes(damage) if damage else (job.snapshot / FIRST).unlink()
    assert job.run() == "WeightsVerified"
    assert job.held() == FILES and job.repo.weight_bytes_sent == WEIGHTS + len(FILES[FIRST])


def test_f3_a_stall_ends_the_attempt_and_a_slow_transfer_does_not(publish):
    job = publish(stuck_on=SECOND)
    assert job.run(MODELRECIPE_STALL_SECONDS="2") == "DownloadStalled"
    job.repo.stuck_on, job.repo.rate = None, 2**20 / 5
    assert job.run(MODELRECIPE_STALL_SECONDS="4") == "WeightsVerified"


def test_f7_two_jobs_on_one_volume_fetch_once(publish):
    job = publish(rate=2**20)
    both = [job.start(), job.start()]
    assert {downloads.outcome(process)["reason"] for process in both} == {"WeightsVerified"}
    assert job.repo.weight_bytes_sent == WEIGHTS and job.held() == FILES


def test_without_hashes_length_and_structure_are_checked(publish):
    assert publish(has_tree=False).run() == "WeightsUnhashed"
    cut = FILES | {FIRST: FILES[FIRST][:-1]}
    assert publish(cut, "-cut", has_tree=False).run() == "DownloadCorrupt"


def test_pruning_spares_what_is_kept_in_use_or_not_ours(publish, tmp_path):
    kept, used, old, new = (publish(suffix=suffix) for suffix in "abcd")
    for job in (kept, used, old):
        job.run()
    (old.snapshot / "notes.txt").write_text("mine")
    foreign = tmp_path / layout.WEIGHTS / "someone/else/model.safetensors"
    foreign.parent.mkdir(parents=True)
    foreign.write_text("theirs")
    with (tmp_path / layout.lock_path(used.part.snapshot, "use")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        new.run(keep=[kept.part.snapshot])
    assert kept.held() == used.held() == new.held() == FILES
    assert old.held() == {"notes.txt": b"mine"} and not old.is_marked and foreign.exists()
    Volume(tmp_path).prune([])
    assert not used.snapshot.parent.exists()


def test_a_private_ca_and_a_proxy_reach_both_the_preflight_and_the_job(publish, tmp_path, mirror):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    openssl = [tools.programs() / "bin/openssl", "req", "-x509", "-nodes", "-subj", "/CN=mirror"]
    openssl += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    identity.load_cert_chain(certificate, key)

    def look_up(job, **access):
        client.configure(HubAccess.model_validate(access))
        return isinstance(client.look_up(Ref(job.part.repo, "main"), job.url, False), Facts)

    with Mirror(identity) as private:
        job, trust = publish(hub=private), {"caBundle": certificate.read_text()}
        assert not look_up(job) and look_up(job, **trust)
        assert job.run(hub=trust) == "WeightsVerified"
    # Nothing listens at this endpoint; the mirror, as a proxy, answers for it.
    job, proxy = publish(suffix="-proxied"), {"proxy": mirror.url}
    job.url = "http://127.0.0.1:1"
    assert look_up(job, **proxy) and not look_up(job)
    assert job.run(hub=proxy) == "WeightsVerified"
