from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import columns_of, read_rows

from rewardhost import Schema, SchemaMismatch
from rewardhost.host.columns import as_list, convert
from rewardhost.host.schema import KINDS, Column


def converted(kind, value, name="completion"):
    return convert(name, Column.of(kind), [value])[0][0]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


@pytest.mark.parametrize(
    ("messages", "text"),
    [
        ([said("assistant", "a"), said("user", "b"), said("assistant", "c")], "c"),
        ([said("assistant", "a"), said("assistant", None, tool_calls=[{}]), said("tool", "b")], ""),
        ([said("assistant", [{"type": "text", "text": "a"}, {"type": "image"}, {"text": "b"}])], "ab"),
        ([said("assistant", "4", reasoning_content="2+2")], "<think>2+2</think>4"),
        ([said("assistant", "4"), said("assistant", None, reasoning_content="or")], "<think>or</think>"),
        ([said("user", "4")], ""),
        (np.array([said("assistant", "a")]), "a"),
    ],
)
def test_a_chat_completion_is_the_last_thing_that_the_assistant_said(messages, text):
    assert converted(str, messages) == text


def test_other_columns_of_chat():
    chat = [said("system", "s"), said("user", "u"), said("assistant", "a")]
    assert converted(str, chat, "prompt") == "u"
    assert converted(str, chat, "answer") == "a"
    assert converted("plain_str?", chat, "prompt") is None
    assert converted(list, chat) == chat


def test_real_chats(data):
    chats = columns_of(read_rows(data / "chat.jsonl"))["completion"]
    for chat, text in zip(chats, convert("completion", Column("str"), chats)[0], strict=True):
        assert text == [m["content"] or "" for m in chat if m["role"] == "assistant"][-1]


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_become_decimal_text(number):
    text = converted(str, number)
    assert set(text) <= set("-.0123456789")
    assert type(number)(text) == number


def test_edge_numbers():
    assert converted(str, 10**5000) == "1" + "0" * 5000
    assert convert("answer", Column("str"), ["4", float("nan"), None]) == (["4", None, None], [1, 2])
    assert [converted(int, value) for value in (3.0, np.uint8(3), Decimal(3))] == [3, 3, 3]
    assert converted(int, np.int64(2**62 + 1)) == 2**62 + 1
    assert as_list("answer", np.array([0.1], np.float32)) == [0.1]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (str, True),
        (str, np.bool_(True)),
        (str, ["a", "b"]),
        (str, [1]),
        (str, {"a": 1}),
        (str, [said("assistant", 5)]),
        (str, np.longdouble(1) * 1j),
        ("texts", ["a", None]),
        (int, 1.5),
        (int, "1"),
        (int, True),
        (float, "1"),
        (bool, 1),
        (list, "ab"),
        (dict, []),
    ],
)
def test_wrong_types(kind, value):
    with pytest.raises(SchemaMismatch, match="row 0 holds"):
        converted(kind, value)


@given(st.dictionaries(st.text(), st.tuples(st.sampled_from(KINDS), st.sampled_from(["", "?", "|None"])).map("".join)))
def test_a_schema_spells_itself(columns):
    assert Schema(columns).spelled() == columns
