"""Repairs what forums, chats and editors do to text. Line numbers stay as they were."""

import json
import re

from modelrecipe.importers.launch import Refusal

MAX_BYTES = 2**20

_FENCE = re.compile(r" {0,8}(```|~~~)")
_DASH = re.compile(r"(?<!\S)(?:[\u2013\u2014\u2212]-?|-[\u2013\u2014])(?=[A-Za-z])")
_OPENING_CURL = re.compile(r"(?:^|[\s={\[:,'])[\u2018\u201c\u201d\u201e]")
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""')
_FLAG_LINE = re.compile(r"\s*(--?[A-Za-z]|'\{)")
# An image or a model.
_NAME_LINE = re.compile(r"\s*([\w.-]+/[\w./:@-]+|\{model\})\s*(\\?$|-|vllm |sglang |python)")


def clean(content: bytes, notes: list[str]) -> str:
    if len(content) > MAX_BYTES:
        raise Refusal("unknown", 1, f"the input is larger than {MAX_BYTES // 2**20} MiB")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as invalid:
        line = content[: invalid.start].count(b"\n") + 1
        raise Refusal("damaged", line, "the text is not Unicode; save it as UTF-8") from None
    text = re.sub(r"\r\n?", "\n", text)
    repairs = (
        ("[\u00a0\u202f]", " ", "turned non-breaking spaces into spaces"),
        ("[\u200b-\u200d\u2060\ufeff\0]", "", "removed invisible characters"),
        (r"\\[ \t]+$", r"\\", "removed spaces after a backslash"),
    )
    for pattern, replacement, what in repairs:
        text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
        notes += [f"Repaired: {what}."] if count else []
    if re.match(r"\s*>", text) and all(line[:1] in ("", ">") for line in text.split("\n")):
        notes.append("Repaired: removed the marks of a quotation.")
        text = re.sub(r"^> ?", "", text, flags=re.MULTILINE)
    return text


def fenced_blocks(text: str) -> list[tuple[int, str]]:
    """Each block with the number of lines before it."""
    lines = text.split("\n")
    marks = [number for number, line in enumerate(lines) if _FENCE.match(line)]
    ends = [*marks[1::2], len(lines)]
    return [(a + 1, "\n".join(lines[a + 1 : b])) for a, b in zip(marks[::2], ends, strict=False)]


def straighten(text: str) -> str:
    """Only where a curly quote opens something: alone it is an apostrophe."""
    return text.translate(_STRAIGHT) if _OPENING_CURL.search(text) else text


def repair_dashes(text: str, notes: list[str]) -> str:
    text, count = _DASH.subn("--", text)
    notes += ["Repaired: turned long dashes before flags into two hyphens."] if count else []
    return text


def continues(line: str, start: str) -> bool:
    """Whether a line belongs to the command that begins with `start`, without a backslash."""
    lacks_a_name = " run" in start or start.rstrip(" \\").endswith("serve")
    return bool(_FLAG_LINE.match(line) or (lacks_a_name and _NAME_LINE.match(line)))


def is_prose(line: str) -> bool:
    """Whether a line at the left margin is no part of a YAML map."""
    return not re.match(r"$|[\s#-]|[a-z]\w*:(\s|$)", line)
