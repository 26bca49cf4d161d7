"""What a trainer's tokenizer can tell about a completion."""

from collections.abc import Iterable, Sequence
from typing import Any

from rewardhost.host.turns import END_TOKENS


class Tokens:
    """`ends` are the ids that stop generation, beside those that the tokenizer names."""

    def __init__(self, tokenizer: Any, ends: Iterable[int] = ()) -> None:
        self.tokenizer = tokenizer
        self._decoder = getattr(tokenizer, "backend_tokenizer", tokenizer)  # its wrapper first checks each id, slowly
        added = getattr(tokenizer, "added_tokens_decoder", {})
        named = (getattr(tokenizer, name, None) for name in ("eos_token_id", "pad_token_id"))
        known = (id for id, token in added.items() if str(token) in END_TOKENS)
        self.ends: set[int] = {id for id in (*ends, *named, *known) if id is not None}
        self.special = {id for id, token in added.items() if token.special} - self.ends

    def decode(self, ids: Sequence[int]) -> str:
        """With its special tokens, which a model's tags may be, but without those that end or pad it."""
        stop = len(ids)
        while stop and ids[stop - 1] in self.ends:
            stop -= 1
        return str(self._decoder.decode(ids[:stop], skip_special_tokens=False))

    def has_ended(self, ids: Sequence[int]) -> bool:
        return bool(ids) and ids[-1] in self.ends
