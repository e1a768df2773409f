"""Finds the engine's command in a script or a paste: bare, or inside `docker run`."""

import posixpath
import re
from collections.abc import Mapping
from typing import Literal

from modelrecipe.importers import paste, shell
from modelrecipe.importers.launch import UNSET, Launch, Refusal, several

# How the text around the command is taken: refused, reported as a hook, or read as prose.
Surroundings = Literal["refuse", "hooks", "prose"]

MAX_WORDS = 1000

_PROGRAMS = {
    ("vllm", "serve"): "vllm",
    ("sglang", "serve"): "sglang",
    ("python", "-m", "sglang.launch_server"): "sglang",
    ("python", "-m", "vllm.entrypoints.openai.api_server"): "vllm",
    ("python", "-m", "dynamo.vllm"): "vllm",
    ("python", "-m", "dynamo.sglang"): "sglang",
}
_WRAPPERS = ("exec", "env", "sudo", "nohup", "time", "uv", "run")
_MODULES = r"sglang\.launch|vllm\.entrypoints\.openai|dynamo\.(?:vllm|sglang)"
_ENGINE = rf"vllm serve|sglang serve|-m (?:{_MODULES})"
_PREFIXES = rf"""(?:(?:{"|".join(_WRAPPERS)}) +|\w+=(?:"[^"]*"|'[^']*'|[^\s"'])*+ +)"""
_PROGRAM = rf"(?:docker|podman) run\b|(?:\S{{0,200}}/)?(?:python[\d.]* (?:-u )?)?(?:{_ENGINE})"
_STARTS = re.compile(rf"{_PREFIXES}*+(?:{_PROGRAM})|{_PREFIXES}++\\$")
_OTHER_RUNTIME = re.compile(
    r"llama-server|trtllm-serve|dynamo\.trtllm|ollama (run|serve)|max serve"
)
_PROMPT = re.compile(r"\s*(?:[\w.@:~/()-]{0,80}[$%] +)?")
_ASSIGNMENT = re.compile(r"(?:export +)?[A-Za-z_]\w*=")
_CONTROL = re.compile(r"(if|for|while|until|case) .*(then|do|in)$|(fi|done|esac|then|do)$")
_HARMLESS = re.compile(r"#.*|set +[-+].*|")
_REDIRECTION = re.compile(r"\s*(?:(?:[12&]?>>?\s*&?[^\s;|&]+|\|\s*tee[^;|&]*|&(?!&)|;)\s*)*+")
_DOCKER_SWITCHES = {"rm", "privileged", "init", "detach", "interactive", "tty", "read-only"}


def program(words: list[str], line: int) -> Launch:
    """From a list that starts with variables, wrappers and the program."""
    if len(words) > MAX_WORDS:
        raise Refusal("unknown", line, f"the command has more than {MAX_WORDS} words")
    env: dict[str, str] = {}
    while words and (words[0] in _WRAPPERS or _ASSIGNMENT.match(words[0])):
        name, equals, value = words[0].partition("=")
        env |= {name: value} if equals else {}
        words = words[1:]
    head = re.sub(r"^python[\d.]*$", "python", posixpath.basename(words[0])) if words else ""
    rest = words[2:] if words[1:2] == ["-u"] else words[1:]
    if head in ("docker", "podman") and rest[:1] == ["run"]:
        return _docker(rest[1:], env, line)
    if head in ("sh", "bash") and len(rest) > 1 and re.fullmatch(r"-\w*c", rest[0]):
        return find(rest[1], line, "refuse", env)
    for start, engine in _PROGRAMS.items():
        if (head, *rest[: len(start) - 1]) == start:
            arguments = rest[len(start) - 1 :]
            return Launch(engine, arguments, line, env, is_dynamo=start[-1].startswith("dynamo"))
    raise Refusal("runtime", line, f"{head[:40]!r} starts neither vLLM nor SGLang")


def entrypoint(image: str) -> list[str]:
    return ["vllm", "serve"] if "vllm-openai" in image else []


def _docker(words: list[str], shell_env: dict[str, str], line: int) -> Launch:
    env, pod, dropped, start = {}, {}, set(), None
    remaining = iter(words)
    for image in remaining:
        if not image.startswith("-"):
            break
        option, equals, value = image.lstrip("-").partition("=")
        if option in _DOCKER_SWITCHES or re.fullmatch("[dit]+", option):
            dropped |= {option} & {"privileged"}
            continue
        value = value if equals else next(remaining, "")
        if option in ("e", "env"):
            name, equals, text = value.partition("=")
            env[name] = text if equals else shell_env.get(name, f"{UNSET}{name}{UNSET}")
        elif option == "entrypoint":
            start = [value] if value else []
        elif option == "shm-size" and (size := re.fullmatch(r"(\d+)([mg])b?", value.lower())):
            pod["shmSize"] = f"{size[1]}{size[2].upper()}i"
        else:
            dropped.add(option)
    else:
        raise Refusal("damaged", line, "`docker run` ends before its image")
    launch = program([*(entrypoint(image) if start is None else start), *remaining], line)
    launch.env, launch.image = env | launch.env, image
    launch.worker |= {"pod": pod} if pod else {}
    if dropped:
        options = ", ".join(sorted(option[:30] for option in dropped))
        launch.notes.append(
            f"Left out Docker's own options ({options}); see `pod` if you need one."
        )
    return launch


def _gather(lines: list[str], first: int, line: int, notes: list[str]) -> tuple[str, int]:
    """The command that starts at `first`, with lost backslashes put back, and the next line."""
    taken = [lines[first]]
    joined, quote, at = 0, "", first + 1
    while at < len(lines):
        quote = _open_quote(quote + paste.straighten(taken[-1]))
        if not quote:
            ahead = (n for n in range(at, len(lines)) if lines[n].strip()[:1] not in ("", "#"))
            following, has_backslash = next(ahead, len(lines)), taken[-1].endswith("\\")
            if following == len(lines) or not (
                (has_backslash and following == at)
                or paste.continues(lines[following], lines[first])
            ):
                break
            if not has_backslash or following > at:
                joined = joined or line + following
                taken[-1] = re.sub(r"\s#[^'\"]*$", "", taken[-1]).removesuffix("\\") + " \\"
            taken += ["\\"] * (following - at)
            at = following
        taken.append(lines[at])
        at += 1
    if joined:
        notes.append(
            f"Repaired: joined lines that lack a backslash, from line {joined}."
            " If the original lacked it too, its author ran without those flags."
        )
    text = "\n".join(taken)
    notes += ["Repaired: straightened curly quotes."] if paste.straighten(text) != text else []
    return paste.straighten(text), at


def _open_quote(text: str) -> str:
    rest = re.sub(
        r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#.*|(['"]).*""", lambda m: m[1] or "", text
    )
    return rest[-1] if rest.endswith(("'", '"')) else ""


def starts(text: str) -> list[int]:
    """The lines, from 0, at which a command for an engine starts."""
    lines = [_PROMPT.sub("", line, count=1) for line in text.split("\n")]
    found: list[int] = []
    is_continued = False
    for number, line in enumerate(lines):
        if not is_continued and _STARTS.match(line):
            found.append(number)
        in_docker = bool(found) and " run" in lines[found[-1]]
        is_continued = line.endswith("\\") or (
            in_docker and paste.continues(line, lines[found[-1]])
        )
    return found


def find(text: str, line: int, around: Surroundings, variables: Mapping[str, str]) -> Launch:
    notes: list[str] = []
    text = paste.repair_dashes(text, notes)
    lines, found = text.split("\n"), starts(text)
    if not found:
        raise _no_command(text, line)
    if len(found) > 1:
        places = [line + number for number in found]
        raise several("commands", places, "several" if around == "prose" else "shell")
    first = found[0]
    lines[first] = _PROMPT.sub("", lines[first], count=1)
    command, after = _gather(lines, first, line, notes)
    known = dict(variables)
    exported: dict[str, str] = {}
    others: list[tuple[int, str]] = []
    for number, statement in enumerate(lines):
        statement = _PROMPT.sub("", statement, count=1).strip()
        if first <= number < after or _HARMLESS.fullmatch(statement):
            continue
        if number < first and _ASSIGNMENT.match(statement) and not _open_quote(statement):
            words, end = shell.split(statement, known, line + number)
            assigned = dict(word.split("=", 1) for word in words if "=" in word)
            is_simple = end == len(statement) and not any(_CONTROL.match(s) for _, s in others)
            known |= assigned if is_simple else {name: f"{UNSET}{name}{UNSET}" for name in assigned}
            exported |= {name: known[name] for name in assigned if words[0] == "export"}
            if is_simple:
                continue
        others.append((line + number, statement))
    words, end = shell.split(command, known, line + first)
    if not _REDIRECTION.fullmatch(command[end:].replace("\\\n", " ")):
        others.append((line + first + command.count("\n", 0, end), "fi"))
    _judge(others, around, notes)
    launch = program(words, line + first)
    launch.env = (exported if launch.image is None else {}) | launch.env
    launch.notes = notes + launch.notes
    return launch


def _judge(others: list[tuple[int, str]], around: Surroundings, notes: list[str]) -> None:
    script = [n for n, statement in others if around == "refuse" or _CONTROL.match(statement)]
    if script and around != "hooks":
        message = "this is a shell script, and only a single command can be carried over"
        raise Refusal("shell", script[0], message)
    if others:
        what = "the rest of the script, which is not run" if around == "hooks" else "other text"
        notes.append(f"Left out {what}: {len(others)} lines, from line {others[0][0]}.")


def _no_command(text: str, line: int) -> Refusal:
    def at(match: re.Match[str]) -> int:
        return line + text.count("\n", 0, match.start())

    if inside := re.search(_ENGINE, text):
        message = "the engine's command does not start its line; put it on a line of its own"
        return Refusal("shell", at(inside), message)
    if other := _OTHER_RUNTIME.search(text):
        return Refusal("runtime", at(other), f"{other[0]} is neither vLLM nor SGLang")
    return Refusal("unknown", line, "there is no recipe here that is known to `import`")
