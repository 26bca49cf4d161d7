/* Reads one msgpack value with the header's reader, and writes it again with its writer. */
#include "harness.h"

enum { DEEPEST = 200 };

static void copy(rh_value value, rh_writer *out, int depth) {
    switch (depth < DEEPEST ? value.type : RH_NIL) {
    case RH_INVALID: CHECK(!"a value that was read whole has no bad part"); break;
    case RH_NIL: rh_put_nil(out); break;
    case RH_BOOL: rh_put_bool(out, value.integer); break;
    case RH_INT: rh_put_int(out, value.integer); break;
    case RH_UINT: rh_put_uint(out, (uint64_t)value.integer); break;
    case RH_FLOAT: rh_put_float(out, value.number); break;
    case RH_STR: rh_put_text(out, value.text); break;
    case RH_BIN: rh_put_bin(out, value.text); break;
    case RH_EXT: /* there is no writer for these */
        rh_put_array(out, 2);
        copy((rh_value){.type = RH_INT, .integer = value.integer}, out, depth + 1);
        copy((rh_value){.type = RH_BIN, .text = value.text}, out, depth + 1);
        break;
    case RH_ARRAY:
    case RH_MAP:
        CHECK(rh_get(value, "key").type != RH_INVALID);
        (value.type == RH_MAP ? rh_put_map : rh_put_array)(out, (size_t)value.integer);
        for (int64_t left = value.integer * (value.type == RH_MAP ? 2 : 1); left; left--)
            copy(rh_next(&value.items), out, depth + 1);
        CHECK(value.items.at == value.items.end);
    }
}

static bool rewrite(const uint8_t *data, size_t size, rh_writer *out) {
    rh_reader reader = rh_reader_of(data, size);
    rh_value value = rh_next(&reader);
    out->size = 0;
    if (value.type == RH_INVALID || reader.at != reader.end) return false;
    copy(value, out, 0);
    return true;
}

/* Returns nothing unless the input is exactly one value. */
rh_text exercise(const uint8_t *data, size_t size) {
    static rh_writer once, twice;
    if (!rewrite(data, size, &once)) return rh_cstr("");
    CHECK(rewrite(once.data, once.size, &twice));
    rh_text result = rh_span((const char *)once.data, once.size);
    CHECK(rh_equal(result, rh_span((const char *)twice.data, twice.size)));
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return exercise(data, size), 0; }
