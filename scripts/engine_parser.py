"""Ask an installed engine's real argument parser. Runs in the engine's environment.

engine_parser.py describe ENGINE FILE    write the flag catalogue to FILE
engine_parser.py parse ENGINE            parse each JSON argument list on standard input
"""

import argparse
import importlib
import json
import re
import sys
from pathlib import Path
from typing import Any

# Where vLLM keeps make_arg_parser: from 0.33, from 0.29, and before.
VLLM_PARSER_MODULES = ("common", "launchers", "openai")


def vllm_parser() -> tuple[argparse.ArgumentParser, dict[str, list[str]]]:
    import vllm.platforms
    from vllm.platforms.cpu import CpuPlatform

    vllm.platforms.current_platform = CpuPlatform()  # the parser asks for a device
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    entrypoints = Path(vllm.__file__).parent / "entrypoints"
    name = next(n for n in VLLM_PARSER_MODULES if (entrypoints / n / "cli_args.py").exists())
    module = importlib.import_module(f"vllm.entrypoints.{name}.cli_args")
    return module.make_arg_parser(FlexibleArgumentParser()), {
        "reasoning_parser": ReasoningParserManager.list_registered(),
        "tool_call_parser": ToolParserManager.list_registered(),
    }


def sglang_parser() -> tuple[argparse.ArgumentParser, dict[str, list[str]]]:
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    return parser, {}


def vllm_engine_flags() -> set[str]:
    """The others are the API server's, which Dynamo does not run."""
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    return set(AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())._option_string_actions)


def describe(action: argparse.Action, checked_later: dict[str, list[str]]) -> dict[str, Any]:
    entry: dict[str, Any] = {"dest": action.dest}
    if action.nargs is not None:
        entry["nargs"] = action.nargs
    if isinstance(action, argparse._AppendAction):
        entry["repeats"] = True
    if action.type in (int, float):
        entry["type"] = action.type.__name__
    choices = checked_later.get(action.dest) or action.choices
    if action.dest == "kv_cache_dtype" and not choices:
        choices = re.findall(r"\w+", str(action.metavar))
    if choices:
        entry["choices"] = sorted({str(choice) for choice in choices})
    if message := getattr(action, "error_message", None):  # SGLang keeps some flags only to fail
        entry["removed"] = " ".join(message.split())
    return entry


def main() -> None:
    command, engine = sys.argv[1:3]
    parser, checked_later = {"vllm": vllm_parser, "sglang": sglang_parser}[engine]()
    if command == "parse":
        for line in sys.stdin:
            parser.parse_args(json.loads(line))
        return
    actions = parser._option_string_actions
    of_the_engine = vllm_engine_flags() if engine == "vllm" else actions
    entries = {
        spelling: describe(action, checked_later)
        | ({} if spelling in of_the_engine else {"server": True})
        for spelling, action in sorted(actions.items())
        if action.dest != "help"
    }
    rows = [f"{json.dumps(spelling)}: {json.dumps(entry)}" for spelling, entry in entries.items()]
    Path(sys.argv[3]).write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
