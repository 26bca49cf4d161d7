"""The encodings that data sets keep tests in."""

import base64
import io
import json
import pickle
import zlib
from decimal import Decimal
from functools import lru_cache
from typing import Any, NoReturn

from rewardhost import BadInput

LARGEST_UNPACKED = 2**30
_LONGEST_INT = 640  # the lowest that sys.set_int_max_str_digits takes


def read_json(text: str) -> Any:
    """An integer too long for `int` becomes a Decimal, which is as exact, and takes linear time."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.loads(text, parse_int=lambda digits: (Decimal if len(digits) > _LONGEST_INT else int)(digits))


def write_json(value: Any) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError):
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(write_json, value))}]"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{json.dumps(str(key))}: {write_json(item)}' for key, item in value.items())}}}"
        if isinstance(value, Decimal | int):
            return str(Decimal(value))
        raise BadInput(f"a test holds a {type(value).__name__}, which is not among JSON's values") from None


class _DataUnpickler(pickle._Unpickler):
    """The unpickler in C would allocate whatever size a damaged memo index names."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"the pickle names {module}.{name}, but may hold only data")


@lru_cache(1)  # a group's rows come together, and share their tests
def unpack(text: str) -> Any:
    """LiveCodeBench's private tests: base64 of zlib of a pickle."""
    try:
        stream = zlib.decompressobj()
        content = stream.decompress(base64.b64decode(text), LARGEST_UNPACKED)
        if stream.unconsumed_tail:
            raise ValueError(f"they unpack to more than {LARGEST_UNPACKED:,} bytes")
        return _DataUnpickler(io.BytesIO(content)).load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise BadInput(f"the packed tests cannot be read: {error or type(error).__name__}") from None
