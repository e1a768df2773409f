"""Splits one shell command into words, as bash would, without running anything."""

import re
from collections.abc import Mapping

from modelrecipe.importers.launch import UNSET, Refusal

_PIECE = re.compile(
    r"""(?P<join>\\\n)
    | (?P<blank>[ \t]+)
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]|\\.)*+)"
    | \\(?P<escaped>.|\Z)
    | (?P<end>[\n;&|<>()])
    | (?P<open>['"])
    | (?P<dollar>[$`])
    | (?P<plain>[^ \t\n'"\\$`;&|<>()]+)""",
    re.VERBOSE | re.DOTALL,
)
_EXPANSION = re.compile(
    r"""\$(?P<bare>[A-Za-z_]\w*|[0-9@*])
    | \$\{(?P<braced>\w{1,200})(?:(?P<operator>:?[-=?+])(?P<default>[^}]{0,2000}))?\}
    | \$\([^)]{0,2000}\) | \$\{[^}]{0,2000}\} | `[^`]{0,2000}`""",
    re.VERBOSE,
)
_IN_QUOTES = re.compile(rf"\\(?P<kept>[$`\"\\\n])|{_EXPANSION.pattern}", re.VERBOSE)


def _expanded(match: re.Match[str], variables: Mapping[str, str]) -> str:
    name = match["bare"] or match["braced"]
    if name in variables and "+" not in (match["operator"] or ""):
        return variables[name]
    has_default = (match["operator"] or " ")[-1] in "-=" and "$" not in match["default"]
    return match["default"] if has_default else f"{UNSET}{name or ''}{UNSET}"


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As between double quotes."""

    def replace(match: re.Match[str]) -> str:
        return match["kept"].strip("\n") if match["kept"] else _expanded(match, variables)

    return _IN_QUOTES.sub(replace, text)


def split(text: str, variables: Mapping[str, str], line: int) -> tuple[list[str], int]:
    """The first command's words, and where it ends. `line` is the text's first line in its file."""
    words: list[list[str]] = [[]]
    at = 0
    while piece := _PIECE.match(text, at):
        kind, word = piece.lastgroup or "", words[-1]
        if kind == "plain" and not word and piece[0].startswith("#"):
            at += len(text[at:].partition("\n")[0])
            break
        if kind == "end":
            if piece[0] in "<>" and word in (["1"], ["2"]):
                word.clear()
            break
        if kind == "open":
            message = "a quote is opened and never closed; the text looks cut off"
            raise Refusal("damaged", line + text.count("\n", 0, at), message)
        if kind == "dollar" and (expansion := _EXPANSION.match(text, at)):
            piece = expansion
            first, *more = re.split(r"\s+", _expanded(expansion, variables))
            word += [first] if first else []
            words += [[part] if part else [] for part in more]
        elif kind == "blank":
            words.append([])
        elif kind == "double":
            word.append(expand(piece[kind], variables))
        elif kind != "join" and piece[0] != "\\":
            word.append(piece[kind])
        at = piece.end()
    return ["".join(word) for word in words if word], at
