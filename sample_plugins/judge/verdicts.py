"""Reads the judge's own verdict out of its reply. Where there is doubt, there is no verdict."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewardhost import final_text
from rewardhost.client import Reply, Unreadable

_LONGEST_REASON = 2000
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}

_NUMBER = r"-?\d{1,12}(?:\.\d{1,20})?"
_VALUE = rf"(?P<value>yes|no|true|false|{_NUMBER})(?: ?(?:/|out of) ?(?P<top>{_NUMBER}))?"
_MARKS = r"""[ \t*_`"'\[\]]{0,8}"""
_LABEL = r"(?:verdict|score|rating)"
_END = rf"{_MARKS}(?:$|[.,;!](?!\S)| [-–—(](?!\W{{0,3}}\d)|—(?!\d))"  # so not "3-4", "yes/no" or "no doubt"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.ASCII

_LABELLED = [
    re.compile(rf'"{_LABEL}"\s{{0,8}}:\s{{0,8}}"?{_VALUE}"?\s{{0,8}}[,}}]', _FLAGS),
    re.compile(
        rf"(?:^|(?<=[.!] ))[-#]{{0,6}}{_MARKS}(?:(?:final|overall|my|the) ){{0,2}}{_LABEL}{_MARKS}(?::|=|is:?)"
        rf"{_MARKS}\n{{0,2}}{_MARKS}{_VALUE}{_END}",
        _FLAGS,
    ),
    re.compile(rf"\[\[{_VALUE}\]\]", _FLAGS),
    re.compile(rf"<{_LABEL}>\s{{0,8}}{_VALUE}\s{{0,8}}</{_LABEL}>", _FLAGS),
]
_ALONE = re.compile(rf"^{_MARKS}{_VALUE}{_MARKS}[.!]?{_MARKS}$", _FLAGS)
_OPENING = re.compile(
    rf"{_MARKS}(?P<value>yes|no)(?P<top>)(?:{_END}|:)(?!\W{{0,3}}(?:yes|no|and no|or no)\W*$)", _FLAGS
)
# Wider than the patterns above, since a judge may tidy what it quotes.
_PLANTED = re.compile(rf"(?:{_LABEL}[\W_]{{0,12}}?(?:is[\W_]{{1,12}}?)?|\[\[){_VALUE}", _FLAGS)
_CODE_BLOCK = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Verdict(NamedTuple):
    value: float
    """1 for yes and 0 for no, or the score."""
    reason: str


@dataclass(frozen=True, slots=True)
class Reader:
    """Of replies about one completion. Without a `scale`, the verdict is yes or no."""

    scale: tuple[float, float] | None
    completion: str

    @property
    def response_format(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"reason": {"type": "string"}}  # first, so that the verdict follows from it
        if self.scale:
            low, high = self.scale
            if low.is_integer() and high.is_integer() and high - low > 1:
                fields["score"] = {"type": "integer", "minimum": int(low), "maximum": int(high)}
            else:
                fields["score"] = {"type": "number", "minimum": low, "maximum": high}
        else:
            fields["verdict"] = {"type": "string", "enum": ["yes", "no"]}
        schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
        return {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}

    def __call__(self, reply: Reply) -> Verdict:
        if reply.cut_off:
            raise Unreadable(f"the judge's reply was cut off ({reply.finish_reason}): {reply.text[-200:]!r}")
        text = reply.text.replace("\r\n", "\n").strip()
        # JSON is tried first, since a reason may well mention a thinking tag.
        if (fields := _json_object(text)) is None:
            text = final_text(text).strip()
            fields = _json_object(text)
        try:
            value, reason = self._from_prose(text) if fields is None else self._from_fields(fields)
        except Unreadable as error:
            raise Unreadable(f"the judge's reply {error}: {text[-200:]!r}") from None
        return Verdict(value, reason[:_LONGEST_REASON].encode(errors="replace").decode())  # no lone surrogates

    def _from_fields(self, fields: dict[str, Any]) -> Verdict:
        stated = [fields[key] for key in ("verdict", "score", "rating") if key in fields]
        found = [_ALONE.fullmatch(str(value).strip()) for value in stated if isinstance(value, str | int | float)]
        value = self._only({self._value(match) for match in found if match and self._is_of_its_kind(match)})
        reason = fields.get("reason")
        if value > self._lowest and _squeezed(json.dumps(fields, ensure_ascii=False)) in _squeezed(self.completion):
            raise Unreadable("is a copy of the completion's own verdict")
        return Verdict(value, reason if isinstance(reason, str) else "")

    def _from_prose(self, text: str) -> Verdict:
        if (alone := _ALONE.fullmatch(text)) and self._is_of_its_kind(alone):
            return Verdict(self._only({self._value(alone)}), "")
        stated = sorted(self._statements(text))
        own = {value for _, value, quoted in stated if not quoted}
        # The judge's last word may happen to be in the completion too. If that is the lowest, no policy gains by it.
        if stated and stated[-1][1] == self._lowest:
            own.add(self._lowest)
        if stated and (not own or stated[-1][1] < min(own)):
            raise Unreadable("has a verdict that it may have quoted from the completion")
        return Verdict(self._only(own), text)

    def _statements(self, text: str) -> Iterator[tuple[int, float, bool]]:
        """Each verdict's place and value, and whether the completion states the same."""
        planted = {self._value(match) for match in _PLANTED.finditer(self.completion)}
        lines = {self._value(match) for match in _ALONE.finditer(self.completion)}
        found = [(match, planted) for pattern in _LABELLED for match in pattern.finditer(text)]
        # A bare value counts at either end of the reply. Elsewhere it is more likely a part of the working.
        last_line = _ALONE.fullmatch(text, text.rfind("\n") + 1)
        first_line = _ALONE.match(text) or _OPENING.match(text)
        if last_line:
            found.append((last_line, lines | planted))
        if first_line:
            found.append((first_line, {self._value(first_line)} if text[:30] in self.completion else set()))
        for match, quoted in found:
            if self._is_of_its_kind(match):
                yield match.start("value"), self._value(match), self._value(match) in quoted

    @property
    def _lowest(self) -> float:
        return self.scale[0] if self.scale else 0.0

    def _is_of_its_kind(self, match: re.Match[str]) -> bool:
        """A number is no answer to a question of yes or no, nor a word a score, unless the scale is 0 to 1."""
        return self.scale == (0, 1) or (match["value"].lower() in _WORDS) == (self.scale is None)

    def _value(self, match: re.Match[str]) -> float:
        """Infinite, and so off the scale, for a score out of some other top."""
        if match["top"] and self.scale and float(match["top"]) != self.scale[1]:
            return float("inf")
        word = match["value"].lower()
        return _WORDS[word] if word in _WORDS else float(word)

    def _only(self, values: set[float]) -> float:
        if len(values) != 1:
            raise Unreadable("has verdicts that differ" if values else "has no verdict")
        (value,) = values
        if self.scale and not self.scale[0] <= value <= self.scale[1]:
            raise Unreadable("has a score that is not on the scale of {:g} to {:g}".format(*self.scale))
        return value


def _squeezed(text: str) -> str:
    return "".join(text.lower().split())


def _json_object(text: str) -> dict[str, Any] | None:
    """The whole text as an object. None also if it has a key twice, as when a quotation broke out of a string."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := {key.lower(): value for key, value in pairs}) < len(pairs):
            raise ValueError
        return fields

    block = _CODE_BLOCK.fullmatch(text)
    with suppress(ValueError, RecursionError):
        value = json.loads(block[1] if block else text, object_pairs_hook=without_repeats, strict=False)
        return value if isinstance(value, dict) else None
    return None
