"""Plays vLLM or SGLang on a GPU. The variable STANDIN names a fault to show."""

import hashlib
import json
import math
import os
import signal
import socket
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAULT, _, DETAIL = os.environ.get("STANDIN", "").partition(":")
TOKEN_SECONDS = float(os.environ.get("STANDIN_TOKEN_SECONDS", 0))
# Tokens/s by "DEPTH" or "DEPTHxTENSOR_PARALLEL", and then by context.
SPEEDS = json.loads(os.environ.get("STANDIN_SPEEDS", "{}"))
CHARACTERS_A_TOKEN = 3.3
GARBAGE = "zx qq vlk ;; orn tt wq"
CONTINUATIONS = {
    "4, 5, 6,": "7, 8, 9, 10",
    "Wednesday,": "Thursday, Friday, Saturday",
    "2+2=": "4",
    "The quick": "brown fox jumps over the lazy dog, and then it does so once more.",
    "colour": "Red.",
}


def flags(words):
    found, name = {"": []}, ""
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            found[name] = [value] if equals else []
        else:
            found[name].append(word)
    return found


def has_right_weights(folder):
    hashes = json.loads((folder / "config.json").read_text()).get("standin_sha256", {})
    for name, expected in hashes.items():
        with (folder / name).open("rb") as shard:
            if hashlib.file_digest(shard, "sha256").hexdigest() != expected:
                return False
    return True


class Engine:
    def __init__(self, name):
        self.name, self.flags = name, flags(sys.argv[1:])
        self.folder = Path(self.flags.get("model-path", self.flags[""])[-1])
        self.served = self.flags["served-model-name"]
        loras = self.flags.get("lora-modules", self.flags.get("lora-paths", []))
        self.adapters = dict(entry.split("=") for entry in loras if FAULT != "no-adapters")
        self.key = self.flags.get("api-key", [os.environ.get("VLLM_API_KEY")])[0]
        self.speculates = FAULT == "always-drafts" or "--speculative" in " ".join(sys.argv)
        config = json.loads(self.flags.get("speculative-config", ["{}"])[0])
        steps = self.flags.get("speculative-num-steps", [config.get("num_speculative_tokens", 0)])
        self.depth = int(steps[0])
        self.variant = f"{self.depth}x{self.flags.get('tensor-parallel-size', ['1'])[0]}"
        self.counts, self.running, self.is_healthy = Counter(), set(), True
        self.positions = Counter()
        self.is_sane = FAULT != "garbage" and has_right_weights(self.folder)
        self.is_sane &= ("garbage-at", self.variant) != (FAULT, DETAIL)
        for folder in self.adapters.values():
            Path(folder, "adapter_model.safetensors").stat()

    def answer(self, prompt, is_chat):
        known = next((text for cue, text in CONTINUATIONS.items() if cue in prompt), None)
        if not self.is_sane or (FAULT == "chat-only" and not is_chat):
            return GARBAGE
        if FAULT == "chat-only" and DETAIL == "bad-drafts" and prompt.startswith("Repeat"):
            return "!" * 24
        if FAULT == "bad-drafts" and prompt.count(prompt[:9]) > 1:
            return GARBAGE
        if FAULT == "first-token" and known:
            return f"{known.split()[0]} {GARBAGE}"
        if FAULT == "broken-chat" and is_chat:
            return "!" * 24
        return known or "Hello there, and a good day to you and to all who read this."

    def speed(self, prompt):
        by_context = SPEEDS.get(self.variant) or SPEEDS.get(str(self.depth)) or {"1": 100}
        tokens = len(prompt) / CHARACTERS_A_TOKEN
        return by_context[min(by_context, key=lambda known: abs(math.log(int(known) / tokens)))]

    def count(self, tokens):
        self.counts["generation_tokens_total"] += tokens
        if self.speculates and FAULT != "no-drafts":
            drafts = tokens - 1 if FAULT == "no-acceptance" else (tokens - 1) // 3
            accepted = tokens - 1 - drafts
            self.counts["spec_verify_calls_total"] += drafts
            self.counts["spec_decode_num_drafts_total"] += drafts
            self.counts["spec_decode_num_draft_tokens_total"] += 3 * drafts
            self.counts["spec_decode_num_accepted_tokens_total"] += accepted
            for position in range(min(2, self.depth)):
                self.positions[position] += accepted // 2

    def metrics(self):
        series = {f'{name}{{a="b"}}': count for name, count in self.counts.items()}
        for position, count in self.positions.items():
            series[f'spec_decode_num_accepted_tokens_per_pos_total{{position="{position}"}}'] = (
                count
            )
        return "".join(f"{self.name}:{name} {count}\n" for name, count in series.items())

    def drain(self, *_):
        def wait():
            while self.running and (self.name == "sglang" or "shutdown-timeout" in self.flags):
                time.sleep(0.02)
            os._exit(0)

        threading.Thread(target=wait).start()


class Handler(BaseHTTPRequestHandler):
    engine = None

    def log_message(self, *_):
        pass

    def reply(self, body, status=200):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        if content:
            self.send_header("Content-Length", len(content))
        else:  # a stream may follow
            self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(content)

    def is_refused(self):
        key = self.engine.key
        if key and self.path.startswith("/v1") and self.headers["Authorization"] != f"Bearer {key}":
            self.reply({"error": "Unauthorized"}, 401)
            return True
        return False

    def do_GET(self):
        engine = self.engine
        if self.is_refused():
            return
        context = int(DETAIL) if FAULT == "short-context" else 262144
        pages = {
            "/health": "",
            "/model_info": {"is_generation": FAULT != "embedding"},
            "/metrics": engine.metrics(),
            "/v1/models": {
                "data": [
                    {"id": n, "max_model_len": context} for n in (*engine.served, *engine.adapters)
                ]
            },
            "/standin": {"arguments": sys.argv[1:], "env": dict(os.environ), "uid": os.getuid()},
        }
        if self.path.startswith("/files/"):
            self.reply(Path(self.path).read_text())
        else:
            self.reply(
                pages[self.path], 200 if engine.is_healthy or self.path != "/health" else 503
            )

    def do_POST(self):
        engine, request = (
            self.engine,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        is_chat = "messages" in request
        if self.path.endswith(("/render", "/tokenize")):  # the router asks for these
            tokens = list(json.dumps(request.get("messages") or request.get("prompt")).encode())
            if self.path == "/tokenize":
                self.reply(
                    {"tokens": tokens, "count": len(tokens)}, 501 if request.get("stream") else 200
                )
            else:
                self.reply({"token_ids": tokens}, 200 if engine.name == "vllm" else 404)
            return
        if self.is_refused():
            return
        if self.path == "/standin" and request.get("die"):
            self.reply({"running": len(engine.running)})
            os._exit(1)
        elif self.path == "/standin":
            engine.is_healthy = request.get("healthy", True)
            engine.counts["num_requests_waiting"] = request.get("queued", 0)
            self.reply({})
        elif FAULT == "busy" and engine.counts["refused"] < 5:
            engine.counts["refused"] += 1
            self.reply({}, 504)
        elif FAULT == "no-load" and request.get("ignore_eos"):
            self.reply({}, 500)
        elif FAULT == "embedding":
            vectors = {"data": [{"embedding": [0.1, n * float(DETAIL)]} for n in (1, 2)]}
            self.reply(vectors, 200 if self.path == "/v1/embeddings" else 404)
        elif FAULT == "no-template" and is_chat:
            self.reply({"message": "you must provide a chat template"}, 400)
        elif engine.name == "vllm" and request["model"] not in (*engine.served, *engine.adapters):
            self.reply({"message": "no such model"}, 404)
        else:
            engine.running.add(self)
            try:
                self.generate(request, is_chat)
            finally:
                engine.running.discard(self)

    def replay(self, tokens, prompt, is_streamed):
        """A benchmark's request. Unstreamed, it only says how fast it would have been."""
        speed = self.engine.speed(prompt)
        self.engine.count(tokens)
        self.reply("" if is_streamed else {"tokens_per_second": speed})
        start = time.monotonic()
        for number in range(tokens if is_streamed else 0):
            time.sleep(max(0, start + number / speed - time.monotonic()))
            chunk = {"object": "chat.completion.chunk", "choices": [{"delta": {"content": "a "}}]}
            chunk["usage"] = {"prompt_tokens": len(prompt) // 3, "completion_tokens": number + 1}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def generate(self, request, is_chat):
        prompt = str(request["messages"][-1]["content"] if is_chat else request["prompt"])
        if request.get("ignore_eos"):
            self.replay(request["max_completion_tokens"], prompt, request.get("stream"))
            return
        words = self.engine.answer(prompt, is_chat).split()[: request.get("max_tokens")]
        self.engine.count(len(words))
        time.sleep(request.get("standin_seconds", 0))
        if request.get("stream"):
            self.reply("")
            for word in words:
                time.sleep(TOKEN_SECONDS)
                chunk = {"choices": [{"delta": {"content": f"{word} "}}]}
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
            return
        message = {"content": " ".join(words)}
        if "tools" in request and "tool-call-parser" in self.engine.flags:
            call = {"name": "get_weather", "arguments": '{"city": "Paris"}'}
            message["tool_calls"] = [{"function": call}]
        choice = {"message": message} if is_chat else {"text": message["content"]}
        about = {"host": socket.gethostname(), "request": request}
        self.reply({"choices": [choice], "usage": {"completion_tokens": len(words)}, **about})


def main(name):
    print(f"server_args=ServerArgs({sys.argv[1:]}, trust_remote_code=True)")
    Path(os.environ["HOME"], ".triton").mkdir(exist_ok=True)
    if "://" in os.environ.get("VLLM_PORT", ""):
        sys.exit("VLLM_PORT appears to be a URI")
    if FAULT == "crash":
        sys.exit(f"{DETAIL}\n" + "a line of noise\n" * 300 + "Engine core initialization failed")
    if flags(sys.argv).get("node-rank", ["0"]) != ["0"]:
        sys.exit(DETAIL) if FAULT == "follower-crash" else signal.pause()
    if FAULT == "say":
        print(DETAIL)
    hoard = b"x" * 2**29 if FAULT == "oom" else b""
    time.sleep(
        3600
        if FAULT in ("hang", "follower-crash") or hoard
        else float(os.environ.get("STANDIN_LOAD", 0))
    )
    Handler.engine = engine = Engine(name)
    signal.signal(signal.SIGTERM, engine.drain)
    host = engine.flags.get("host", ["127.0.0.1"])[0]
    ThreadingHTTPServer((host, int(engine.flags["port"][0])), Handler).serve_forever()
