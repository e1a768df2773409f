"""What the checks ask, and how an answer is judged."""

import base64
import re
import struct
import zlib

# Each answer takes several tokens: some faults spare the first, which the prefill computes.
KNOWN_ANSWERS = (
    ("1, 2, 3, 4, 5, 6,", "7 8 9"),
    ("Monday, Tuesday, Wednesday,", "thursday friday"),
    ("January, February, March, April,", "may june"),
    ("A B C D E F G", "h i j"),
    ("red green blue cat, red green blue cat, red green blue cat, red", "green blue cat"),
    ("10, 20, 30, 40, 50,", "60 70"),
    ("one, two, three, four,", "five six"),
)
ANSWERS_NEEDED = 2
CHAT_MISSES = 2

GREETING = "Say hello in one short sentence."
# Any draft, n-gram too, gets some of these tokens right, so they show faults that drafts cause.
PREDICTABLE = (
    ("1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2, 3,", "4 5 6 7"),
    ("The quick brown fox jumps over the lazy dog. " * 3 + "The quick", "brown fox jumps over the"),
    ("red green blue cat, " * 4 + "red green", "blue cat red green"),
)

TOOL_QUESTION = "What is the weather in Paris right now? Use the tool."
TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The current weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}
PICTURE_QUESTION = "What colour is this picture? Answer in one word."
PICTURE_COLOUR = "red"


def picture() -> str:
    """A red square, as a data address."""
    side = 224

    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * side) * side))
    png = b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(png).decode()


def contains(answer: str, words: str) -> bool:
    """Whatever the letter case and punctuation."""
    return f" {words} " in " {} ".format(" ".join(re.findall(r"[^\W_]+", answer.lower())))


def is_garbage(text: str) -> bool:
    """Only what no healthy model writes. Small ones do loop, so repetition proves nothing."""
    visible = "".join(text.split())
    broken = sum(character == "\ufffd" or character < " " for character in visible)
    return broken > 2 + len(visible) // 10 or (len(visible) >= 16 and len(set(visible)) == 1)
