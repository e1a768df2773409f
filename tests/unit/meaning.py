"""What an engine's command means, worked out without the importer's code."""

import json
import re

from modelrecipe.engines.catalogue import Release, versions

# What the operator decides, and what it adds for its checks, probes and drain.
OURS = {"host", "port", "served_model_name", "enable_metrics", "shutdown_timeout"}
OURS |= {"disable_access_log_for_endpoints", "uvicorn_access_log_exclude_prefixes"}
OURS |= {"nnodes", "node_rank", "master_addr", "master_port", "dist_init_addr"}
DEFAULTS = {"tensor_parallel_size": [1], "tp_size": [1], "distributed_executor_backend": ["ray"]}
SHORT = {"--tp": "--tp-size", "--speculative-algo": "--speculative-algorithm"}


def _plain(text):
    text = re.sub(r"/cache/modelrecipe/weights/([^/]+?)--([^/]+)/\w+", r"\1/\2", text)
    text = re.sub(r"^\S*/(\S+\.(jinja|py))$", r"\1", text)
    text = re.sub(r'"\w+_mtp"', '"mtp"', text).replace("NEXTN", "EAGLE")
    try:
        return json.loads(text)
    except ValueError:
        return text


def meaning(engine, argv):
    known = {}
    for version in versions(engine):
        known |= Release(engine, version).options
    found, dest = {}, "model"
    for word in argv[argv.index("serve") + 1 :] if "serve" in argv[:2] else argv[3:]:
        if re.match("--?[a-z]", word):
            flag, _, word = word.partition("=")
            flag, _, key = flag.partition(".")
            flag = SHORT.get(flag, flag.replace("_", "-"))
            dest = (known[flag].dest if flag in known else flag).replace("model_path", "model")
            dest += f".{key}" * bool(key)
            found[dest] = ["no"] if flag.startswith("--no-") else []
        if word:
            found.setdefault(dest, []).append(_plain(word))
    for dotted in [dest for dest in found if dest.startswith("speculative_config.")]:
        found.setdefault("speculative_config", [{}])[0][dotted.partition(".")[2]] = found.pop(
            dotted
        )[0]
    for config in found.get("speculative_config", ()):
        config.setdefault("method", "mtp")
    if "tool_call_parser" in found:
        found.pop("enable_auto_tool_choice", None)
    return {k: v for k, v in found.items() if k not in OURS and DEFAULTS.get(k) != v}
