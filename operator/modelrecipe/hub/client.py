"""The only module that talks to the Hub."""

import json
import logging
import posixpath
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.utils._headers import build_hf_headers
from huggingface_hub.utils._http import hf_request_event_hook

from modelrecipe.api.base import Json
from modelrecipe.api.installation import HubAccess
from modelrecipe.api.reasons import Reason
from modelrecipe.hub import files
from modelrecipe.hub.facts import (
    AdapterFacts,
    Answer,
    Facts,
    Problem,
    Ref,
    has_mtp,
    quantization_of,
    trimmed,
)
from modelrecipe.hub.files import File

MAX_JSON_BYTES = 128 * 2**20
MAX_ADAPTERS = 128
MAX_HEADERS = 8
TIMEOUT_SECONDS = 20

# What a call to the Hub may raise: its own errors are OSErrors or ValueErrors.
HubError = (httpx2.HTTPError, OSError, ValueError)


def configure(access: HubAccess) -> None:
    """Set this process's route to the Hub. The library's own client never times out."""
    trusted: ssl.SSLContext | bool = True
    if access.ca_bundle:
        trusted = ssl.create_default_context()
        trusted.load_verify_locations(cadata=access.ca_bundle)
    hf.set_client_factory(
        lambda: httpx2.Client(
            event_hooks={"request": [hf_request_event_hook]},
            follow_redirects=True,
            timeout=TIMEOUT_SECONDS,
            proxy=access.proxy,
            verify=trusted,
        )
    )
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # its lines hold signed addresses


class Repository:
    """One revision of a repository. `token` None means the user's own login; False, none."""

    def __init__(self, ref: Ref, endpoint: str | None, token: str | bool | None) -> None:
        self._api = hf.HfApi(endpoint=endpoint, token=token)
        self._token = token
        self.repo = ref.repo
        self.commit = ref.revision
        if not ref.is_commit:
            self.commit = str(self._api.model_info(ref.repo, revision=ref.revision).sha)
            if not Ref(ref.repo, self.commit).is_commit:
                raise ValueError("the Hub's answer names no commit")
        self.files = {file.path: file for file in self._list()}

    def _list(self) -> list[File]:
        try:
            tree = self._api.list_repo_tree(self.repo, revision=self.commit, recursive=True)
            return [
                File(entry.path, entry.size, entry.lfs.sha256)
                if entry.lfs
                else File(entry.path, entry.size, blob=entry.blob_id)
                for entry in tree
                if isinstance(entry, hf.RepoFile)
            ]
        except errors.HfHubHTTPError as refusal:
            if refusal.response.status_code not in (404, 501):
                raise
        # Some mirrors have no tree, and so no sizes or hashes.
        info = self._api.model_info(self.repo, revision=self.commit)
        return [File(sibling.rfilename) for sibling in info.siblings or ()]

    def _json(self, path: str) -> Json:
        if path not in self.files:
            return {}
        url = hf.hf_hub_url(self.repo, path, revision=self.commit, endpoint=self._api.endpoint)
        headers = build_hf_headers(token=self._token)
        with hf.get_session().stream("GET", url, headers=headers) as response:
            hf.hf_raise_for_status(response)
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_JSON_BYTES:
                    raise ValueError(f"{path} is larger than {MAX_JSON_BYTES} bytes")
        content = json.loads(body)
        return content if isinstance(content, dict) else {}

    def _weight_map(self, folder: str) -> dict[str, str]:
        return dict(self._json(posixpath.join(folder, files.INDEX)).get("weight_map") or {})

    def select(self, folder: str, mistral: bool) -> list[File]:
        shards = set(self._weight_map(folder).values())
        return files.select(self.files.values(), folder, shards, mistral)

    def download(self, file: File, folder: Path, progress: Any) -> Path:
        path = self._api.hf_hub_download(
            self.repo,
            file.path,
            revision=self.commit,
            local_dir=folder,
            force_download=True,
            tqdm_class=progress,
        )
        return Path(path)

    def facts(self) -> Facts:
        # A gated repository lists its files to anyone. Reading one proves access.
        config = self._json("config.json")
        weight_map = self._weight_map("")
        shards = set(weight_map.values())
        chosen = files.select(self.files.values(), "", shards)
        weights = [f for f in chosen if f.path in shards] or [
            f for f in chosen if files.is_weights(f.path) and "/" not in f.path
        ]
        quantization, fp8_kv = quantization_of(config, self._json("hf_quant_config.json"))
        folders = files.adapter_folders(self.files.values())[:MAX_ADAPTERS]
        return Facts(
            commit=self.commit,
            size=_total(chosen),
            weights=_total(weights),
            loadable=bool(weights) and not self.files.keys().isdisjoint(_MODEL_CONFIGS),
            config=trimmed(config),
            quantization=quantization,
            fp8_kv=fp8_kv,
            mtp=has_mtp(weight_map, config) or self._mtp_outside(chosen, shards, config),
            adapters={folder: self._adapter(folder) for folder in folders},
        )

    def _mtp_outside(self, chosen: list[File], shards: set[str], config: Json) -> bool | None:
        """Whether the files that no index describes hold MTP tensors."""
        paths = [f.path for f in chosen if f.path.endswith(".safetensors") and f.path not in shards]
        if not (paths or shards) or len(paths) > MAX_HEADERS:
            return None
        try:
            headers = (
                self._api.parse_safetensors_file_metadata(self.repo, path, revision=self.commit)
                for path in paths
            )
            return any(has_mtp(header.tensors, config) for header in headers)
        except errors.SafetensorsParsingError:
            return None

    def _adapter(self, folder: str) -> AdapterFacts:
        config = self._json(posixpath.join(folder, files.ADAPTER_CONFIG))
        ranks = [config.get("r"), *(config.get("rank_pattern") or {}).values()]
        modules = config.get("target_modules")
        names = modules if isinstance(modules, list) else []
        return AdapterFacts(
            size=_total(files.select(self.files.values(), folder, ())),
            rank=max((rank for rank in ranks if isinstance(rank, int)), default=None),
            modules=sorted({str(name).rpartition(".")[2] for name in names})[:64],
        )


_MODEL_CONFIGS = ("config.json", "params.json")


def _total(chosen: Iterable[File]) -> int | None:
    sizes = [file.size for file in chosen]
    return None if None in sizes else sum(size or 0 for size in sizes)


def look_up(ref: Ref, endpoint: str | None, token: str | bool | None) -> Answer:
    try:
        return Repository(ref, endpoint, token).facts()
    except (*HubError, AttributeError, KeyError, RecursionError, TypeError) as failure:
        return explain(failure, ref)  # the last four: a repository's JSON is anyone's text


def explain(failure: BaseException, ref: Ref) -> Problem:
    """The library's own messages can quote headers and signed addresses, so none is passed on."""
    if isinstance(failure.__cause__, errors.HfHubHTTPError) and not isinstance(
        failure, errors.HfHubHTTPError
    ):
        failure = failure.__cause__
    status = failure.response.status_code if isinstance(failure, errors.HfHubHTTPError) else None
    missing = isinstance(failure, errors.RepositoryNotFoundError | errors.DisabledRepoError)
    if isinstance(failure, errors.RevisionNotFoundError):
        message = f"{ref.repo} has no revision {ref.revision}"
        return Problem(Reason.REVISION_NOT_FOUND, message, "Name one of its branches or commits")
    if isinstance(failure, errors.GatedRepoError) or (status in (401, 403) and not missing):
        return Problem(
            Reason.ACCESS_DENIED,
            f"the Hub refuses access to {ref.repo} ({status})",
            "Accept the model's terms, and name a token that may read it in tokenSecret",
        )
    if missing or status == 404 or isinstance(failure, errors.HFValidationError):
        return Problem(
            Reason.REPOSITORY_NOT_FOUND,
            f"{ref.repo} does not exist, or is private",
            "Correct the name, or name a token that may read it in tokenSecret",
        )
    return Problem(
        Reason.HUB_UNREACHABLE,
        f"the Hub gave no usable answer for {ref.repo} ({status or type(failure).__name__})",
        "Check the route to the Hub, or set revision to a commit that the cache holds",
    )
