"""Keeps the policy's text from being anything but text to the judge."""

import hashlib
import re
import unicodedata
from collections.abc import Collection

# A server tokenises these as control tokens wherever they stand, which would end our turn and begin the judge's.
_CONTROL_TOKEN = re.compile(
    r"""
    <(?= [|｜] | \w{1,40}\|>
       | /?(?: s | bos | eos | pad | sop | eop | think | tool_\w{1,40} | \w{1,20}_of_\w{1,20}
             | (?:SPECIAL_|extra_id_|unused)\d{1,6} | (?:seed|minimax):\w{1,40} )> )
    | \[(?= /?(?:INST|SYSTEM_PROMPT|THINK|TOOL_[A-Z]{1,20}|AVAILABLE_TOOLS|[gs]?MASK)\] | e~\[ )
    | \](?= ~!?b[\[\]] )
    | ◁(?= /?think▷ )
    """,
    re.VERBOSE,
)
_TAG = re.compile(r"<(\s{0,8}/?\s{0,8}([A-Za-z][\w-]{0,60}))")
_ALPHANUMERIC = re.compile(r"[^\W_]")


def defuse(text: str, tags: Collection[str]) -> str:
    """With a space in each control token, and `&lt;` at the start of each of `tags` and of any fence."""

    def escaped(tag: re.Match[str]) -> str:
        name = tag[2].lower()
        return f"&lt;{tag[1]}" if name in tags or name.startswith("response-") else tag[0]

    return _TAG.sub(escaped, _CONTROL_TOKEN.sub(r"\g<0> ", text))


def fence_name(text: str) -> str:
    """A tag that `text` cannot hold, as it has a digest of `text`. Unlike a random one, it keeps equal rows equal."""
    return f"response-{hashlib.blake2b(text.encode(errors='replace'), digest_size=6).hexdigest()}"


def has_content(completion: str, answer: object) -> bool:
    """Judges are known to say yes to a lone colon. Yet "∅" says something, and so does "<" if that is the answer."""
    if _ALPHANUMERIC.search(completion):
        return True
    if any(unicodedata.category(char) in ("Sm", "Sc", "So") for char in set(completion) if "\x7f" < char != "\ufffd"):
        return True
    answers = answer if isinstance(answer, list) else [answer]
    return any(isinstance(one, str) and one.strip() and one.strip() in completion for one in answers)
