"""A Hub mirror on loopback that can truncate, corrupt, stall, throttle and refuse."""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

CHUNK = 2**18


@dataclass
class Repo:
    commits: dict = field(default_factory=dict)
    main: str = ""
    token: str | None = None
    private: bool = False
    has_tree: bool = True
    faults: list = field(default_factory=list)
    """One for each coming request for weights: truncate, corrupt, stall, or a status."""
    stuck_on: str | None = None
    """A file whose transfer stops halfway for as long as this is set."""
    status: int | None = None
    """Answers everything."""
    delay: float = 0
    rate: float | None = None
    requests: int = 0
    sent: Counter = field(default_factory=Counter)
    busy_until: float = 0

    @property
    def weight_bytes_sent(self):
        return sum(count for name, count in self.sent.items() if name.endswith(".safetensors"))


def _describe(path, content):
    entry = {"type": "file", "path": path, "size": len(content), "oid": "0" * 40}
    if path.endswith((".safetensors", ".bin")):
        sha256 = hashlib.sha256(content).hexdigest()
        return entry | {"lfs": {"oid": sha256, "size": len(content), "pointerSize": 134}}
    return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()}


class Mirror(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, tls=None, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.repos, self.lock = {}, threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # clients get killed on purpose

    def publish(self, name, files, **settings):
        """Move the repository's main branch to a commit with these files."""
        repo = self.repos.setdefault(name, Repo())
        entries = {path: (content, _describe(path, content)) for path, content in files.items()}
        commit = hashlib.sha1(repr([entry for _, entry in entries.values()]).encode()).hexdigest()
        repo.main = settings.pop("commit", commit)
        repo.commits[repo.main] = entries
        vars(repo).update(settings)
        return repo


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _head(self, status, length, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def _json(self, body, status=200, **headers):
        content = json.dumps(body).encode()
        self._head(status, len(content), Content_Type="application/json", **headers)
        if self.command == "GET":
            self.wfile.write(content)

    def _refuse(self, status, code=None):
        self._json({"error": code or "refused"}, status, **({"X_Error_Code": code} if code else {}))

    def do_GET(self):
        route = r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)"
        match = re.fullmatch(route, urlsplit(self.path).path)
        if not match:
            return self._refuse(404)
        name, action, revision, path = map(unquote, match.groups())
        repo = self.server.repos.get(name)
        is_let_in = repo and (
            not repo.token or self.headers["Authorization"] == f"Bearer {repo.token}"
        )
        if repo is None or (repo.private and not is_let_in):
            return self._refuse(401, "RepoNotFound")
        repo.requests += 1
        time.sleep(repo.delay)
        commit = repo.main if revision == "main" else revision
        if repo.status:
            return self._refuse(repo.status)
        if commit not in repo.commits:
            return self._refuse(404, "RevisionNotFound")
        files = repo.commits[commit]
        if action == "revision":
            return self._json(
                {"id": name, "sha": commit, "siblings": [{"rfilename": p} for p in files]}
            )
        if action == "tree":
            return (
                self._json([e for _, e in files.values()]) if repo.has_tree else self._refuse(404)
            )
        if not is_let_in:
            return self._refuse(401, "GatedRepo")
        return (
            self._file(repo, commit, path) if path in files else self._refuse(404, "EntryNotFound")
        )

    do_HEAD = do_GET

    def _file(self, repo, commit, path):
        content, entry = repo.commits[commit][path]
        ranged = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        start, end = (int(ranged[1]), int(ranged[2] or len(content)) + 1) if ranged else (0, None)
        body, fault = memoryview(content)[start:end], None
        # A closed range is the preflight reading a header, not a download.
        is_download = self.command == "GET" and not (ranged and ranged[2])
        if is_download and path.endswith(".safetensors"):
            with suppress(IndexError):
                fault = repo.faults.pop(0)
        if isinstance(fault, int):
            return self._refuse(fault)
        headers = {"ETag": f'"{entry.get("lfs", entry)["oid"]}"', "X_Repo_Commit": commit}
        if ranged:
            headers["Content_Range"] = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
        self._head(206 if ranged else 200, len(body), **headers)
        if self.command == "HEAD":
            return None
        if fault == "corrupt":
            body = bytes(body[:-1]) + bytes([body[-1] ^ 1])
        half = len(body) // 2
        self._send(repo, path, body[:half], is_download)
        if fault == "stall":
            time.sleep(600)
        while is_download and repo.stuck_on == path:
            time.sleep(0.05)
        self.close_connection = fault == "truncate"
        return None if fault == "truncate" else self._send(repo, path, body[half:], is_download)

    def _send(self, repo, path, body, is_download):
        size = min(CHUNK, int((repo.rate or 1e9) / 20))
        for offset in range(0, len(body), size):
            chunk = body[offset : offset + size]
            with self.server.lock:
                repo.sent[path] += len(chunk) if is_download else 0
                # One link for all connections, which may catch up on 20 ms of idleness.
                free_at = max(repo.busy_until, time.monotonic() - 0.02)
                repo.busy_until = due = free_at + (len(chunk) / repo.rate if repo.rate else 0)
            time.sleep(max(0, due - time.monotonic()) if is_download else 0)
            self.wfile.write(chunk)
