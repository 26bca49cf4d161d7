"""Values of NumPy, pandas, Arrow and PyTorch as the plain Python that their user meant. Start-up imports none."""

import struct
from typing import Any

# For each narrow float: its `struct` code, and the numbers of digits from "always fits in it" to "always enough".
_NARROW = {"float32": ("f", range(6, 10)), "float16": ("e", range(3, 6))}
_LONGEST_ANSWER = 64  # a row with more numbers is a vector, which nobody typed


def is_null(value: object) -> bool:
    """None, or one of pandas' own words for it."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_missing(value: object) -> bool:
    """A null, or the NaN that stands for one in a pandas column."""
    return is_null(value) or (isinstance(value, float) and value != value)


def plain(value: Any) -> Any:
    """An array or a scalar as lists and numbers. Anything else is returned as it is.

    A float32 becomes the shortest decimal that gives it. Just widened, a gold answer of 0.1 would be
    0.10000000149011612, which no completion equals.
    """
    if hasattr(value, "to_pylist"):
        values = widened(value).to_pylist()
        return _shortened(values, *_NARROW["float16"]) if str(getattr(value, "type", "")) == "halffloat" else values
    if not hasattr(value, "tolist"):
        return value
    dtype = getattr(value, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):  # a pandas column that Arrow holds
        return plain(getattr(value, "array", value).__arrow_array__())
    if (categories := getattr(dtype, "categories", None)) is not None:
        dtype = categories.dtype
    narrow = _NARROW.get(str(dtype).lower().removeprefix("torch."))
    if narrow is None or (value.ndim > 1 and value.shape[-1] > _LONGEST_ANSWER):
        return value.tolist()
    return _shortened(value.tolist(), *narrow)


def _shortened(value: Any, code: str, lengths: range) -> Any:
    if isinstance(value, list):
        return [_shortened(item, code, lengths) for item in value]
    if isinstance(value, float) and not value.is_integer():
        exact = struct.pack(code, value)
        for digits in lengths:
            if struct.pack(code, short := float(f"{value:.{digits}g}")) == exact:
                return short
    return value


def widened(array: Any) -> Any:
    """An Arrow array whose float32, at any depth, have become float64 by way of their text."""
    import pyarrow as pa

    def retyped(kind: Any, narrow: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(retyped(field.type, narrow)) for field in kind])
        if pa.types.is_map(kind):
            return pa.map_(kind.key_field, kind.item_field.with_type(retyped(kind.item_type, narrow)), kind.keys_sorted)
        if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            inner = retyped(kind.value_type, narrow)
            return kind if inner == kind.value_type else pa.large_list(inner)
        if pa.types.is_float32(kind.value_type if pa.types.is_dictionary(kind) else kind):
            return narrow
        return pa.string() if getattr(kind, "unit", None) == "ns" else kind  # Python cannot hold nanoseconds

    if not isinstance(array, pa.Array | pa.ChunkedArray):
        return array
    spelled = retyped(array.type, pa.string())
    return array if spelled == array.type else array.cast(spelled).cast(retyped(array.type, pa.float64()))
