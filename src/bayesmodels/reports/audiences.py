"""Parting a message into what a report's reader needs, and what only its analyst can use.

Messages throughout the package say first what is so, and then what to do about it. The reader gets the
opening, up to the first instruction or piece of code.
"""

import re

_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)""")
# "The summary" is the table of `summary()`, which the reader does not have.
_CODE = re.compile(r"\w[=(]|[`±]|^The summary\b|\b[a-z]{2,}\.[a-zA-Z_]{2,}|\s\.[a-z]|\bk\b")
_JARGON = re.compile(r"\bintegrated out\b")
_CODE_IN_BRACKETS = re.compile(r" \([^()]*\w=[^()]*\)")
_INSTRUCTION = re.compile(
    r"(?i)(?:^|, )(?:try|use|look for|check|give|compare|call|trust|allow|name|see|consider|"
    r"fit with|leave|put|add|write|set)\b"
)
_CLAUSE_END = re.compile(r"[.:;](?= |$)")


def for_reader(message: str) -> str:
    """Return the opening of a message that has no code, jargon or instruction, which may be empty."""
    # Users' names are quoted, and may hold anything, so they are blanked while the rest is judged.
    masked = _QUOTED.sub(lambda name: "·" * len(name[0]), message)
    for aside in reversed(list(_CODE_IN_BRACKETS.finditer(masked))):
        message, masked = (
            text[: aside.start()] + text[aside.end() :] for text in (message, masked)
        )
    kept = 0
    for end in [*(stop.end() for stop in _CLAUSE_END.finditer(masked)), len(masked)]:
        clause = masked[kept:end].strip()
        if any(pattern.search(clause) for pattern in (_CODE, _JARGON, _INSTRUCTION)):
            return f"{message[: kept - 1]}." if kept else ""
        kept = end
    return message
