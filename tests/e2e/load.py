"""Constant streaming load on a recipe's Service, from a pod."""

import json
from contextlib import contextmanager

_CLIENT = """
import json, sys, threading, time, urllib.request

request = json.dumps({REQUEST}).encode()

def ask():
    call = urllib.request.Request("{URL}", request, {"Content-Type": "application/json"})
    with urllib.request.urlopen(call, timeout=120) as reply:
        lines = [line[6:] for line in reply.read().decode().splitlines() if line]
    if lines[-1:] != ["[DONE]"]:
        return "CUT"
    deltas = (choice["delta"] for line in lines[:-1] for choice in json.loads(line)["choices"])
    return "".join(delta.get("content") or "" for delta in deltas).strip()

def work():
    for _ in range(100_000):
        try:
            answer = ask()
        except Exception as failure:
            answer = f"FAILED {type(failure).__name__}"
        sys.stdout.write(json.dumps(answer) + "\\n")
        time.sleep(0.05)

time.sleep(2)  # the Service's first endpoint
for _ in range({CLIENTS}):
    threading.Thread(target=work).start()
"""


@contextmanager
def streaming_load(site, name="m", question="Hello", clients=4):
    """Yields a list that holds every answer once the block has ended."""
    request = {"model": name, "stream": True, "temperature": 0, "max_tokens": 20}
    request["messages"] = [{"role": "user", "content": question}]
    script = _CLIENT.replace("{REQUEST}", repr(request)).replace("{CLIENTS}", str(clients))
    site.start_pod(
        "load", script.replace("{URL}", f"http://{name}-frontend:8000/v1/chat/completions")
    )

    def answers():
        return [json.loads(line) for line in site.log("load").splitlines() if line.startswith('"')]

    seen = []
    site.eventually(answers)
    yield seen
    count = len(answers())
    site.eventually(lambda: len(answers()) >= count + clients)
    seen += answers()
    site.delete("Pod", "load")
