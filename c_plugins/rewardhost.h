/* rewardhost.h: all that a reward written in C or C++ needs. There is no library to link.
 *
 *     #include "rewardhost.h"
 *
 *     static double score(rh_row *row) {
 *         return rh_equal(rh_trim(rh_str(row, 0)), rh_str(row, 1));
 *     }
 *
 *     REWARDHOST_PLUGIN(plugin) {
 *         rh_name(plugin, "same", "1 if the completion is the answer");
 *         rh_reads(plugin, "completion", "str");   // column 0
 *         rh_reads(plugin, "answer", "str");       // column 1
 *         rh_scores_with(plugin, score);
 *     }
 *
 * Parts: 1. the ABI, which is all that the host knows; 2. text; 3. reading msgpack; 4. writing msgpack;
 * 5. the per-row helper, which implements the ABI from a function like the one above.
 */
#ifndef REWARDHOST_H
#define REWARDHOST_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#define RH_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define RH_EXPORT __attribute__((visibility("default")))
#endif
#define RH_PRINTF __attribute__((format(printf, 2, 3)))

/* ---- 1. The ABI. Fields are only ever appended, so a library built against version 1 loads for good. */

#define RH_ABI_VERSION 1

enum {
    RH_OK = 0,           /* the reply is one msgpack value */
    RH_ERROR = 1,        /* the reply is a message in UTF-8; the call's rows become faults */
    RH_CONFIG_ERROR = 2  /* the same, but the user's settings are at fault, which is fatal */
};

/* The plugin owns a reply. It must stay valid until the next call on that instance, or its destruction. */
typedef struct rh_reply {
    const uint8_t *data;
    uint64_t size;
} rh_reply;

/* The host owns this, and reads it while the call runs. A plugin described as `per_row` does this for each
 * row: store the row's number in `row`; then, if `stop` is set, reply with the rows so far. After the last
 * row it stores -1. That is how a sidecar knows which row crashed or hung. */
typedef struct rh_progress {
    volatile int64_t row;
    volatile int64_t stop;
} rh_progress;

/* An instance is used by one thread at a time, though not always the same one. Different instances run at
 * the same time, so keep state in the instance and not in globals. The host owns `config`, `method` and
 * `payload`, which are valid only during the call. Payloads are those of docs/protocol.md. */
typedef struct rh_table {
    uint32_t abi_version; /* RH_ABI_VERSION */
    uint32_t size;        /* sizeof(rh_table) */
    /* Makes an instance from a msgpack map, and replies with the plugin's description. Whatever the status,
     * the host reads the reply and later destroys *instance, unless that is NULL. */
    int32_t (*create)(const uint8_t *config, uint64_t size, void **instance, rh_reply *reply);
    int32_t (*call)(void *instance, const char *method, const uint8_t *payload, uint64_t size,
                    rh_progress *progress, rh_reply *reply);
    void (*destroy)(void *instance);
} rh_table;

/* The one exported symbol. Any thread may call it. The table lives as long as the library. */
RH_EXPORT const rh_table *rewardhost_plugin(void);

/* ---- 2. Text: UTF-8 that may hold NUL and lone surrogates, and has no terminator. */

typedef struct rh_text {
    const char *data;
    size_t size;
} rh_text;

static inline rh_text rh_span(const char *data, size_t size) {
    rh_text text = {data, size};
    return text;
}

static inline rh_text rh_cstr(const char *string) { return rh_span(string, strlen(string)); }

static inline bool rh_equal(rh_text a, rh_text b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool rh_is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* Without ASCII whitespace at either end. */
static inline rh_text rh_trim(rh_text text) {
    while (text.size && rh_is_space(text.data[text.size - 1])) text.size--;
    while (text.size && rh_is_space(text.data[0])) text = rh_span(text.data + 1, text.size - 1);
    return text;
}

/* ---- 3. Reading msgpack, in place. Nothing here allocates, recurses or reads past the end. */

typedef enum rh_type {
    RH_INVALID, RH_NIL, RH_BOOL, RH_INT, RH_UINT, RH_FLOAT, RH_STR, RH_BIN, RH_ARRAY, RH_MAP, RH_EXT
} rh_type;

typedef struct rh_reader {
    const uint8_t *at, *end;
} rh_reader;

typedef struct rh_value {
    rh_type type;
    int64_t integer; /* BOOL, INT; UINT (past INT64_MAX: cast it); an EXT's type; an ARRAY's items; a MAP's pairs */
    double number;   /* FLOAT, and the nearest to a BOOL, INT or UINT */
    rh_text text;    /* STR, BIN, EXT; otherwise empty */
    rh_reader items; /* ARRAY, MAP: pass its address to rh_next for each item, or each key and value */
} rh_value;

static inline rh_reader rh_reader_of(const uint8_t *data, uint64_t size) {
    rh_reader reader = {data, data + size};
    return reader;
}

static inline rh_value rh_blank_(rh_type type) {
    rh_value value = {type, 0, 0, {"", 0}, {NULL, NULL}};
    return value;
}

static inline bool rh_big_endian_(rh_reader *reader, unsigned width, uint64_t *out) {
    if ((size_t)(reader->end - reader->at) < width) return false;
    for (*out = 0; width--;) *out = *out << 8 | *reader->at++;
    return true;
}

static inline bool rh_body_(rh_reader *reader, rh_value *value, rh_type type, uint64_t size) {
    if (type == RH_EXT) {
        if (reader->at == reader->end) return false;
        value->integer = (int8_t)*reader->at++;
    }
    if ((uint64_t)(reader->end - reader->at) < size) return false; /* an item takes a byte at least */
    value->type = type;
    if (type == RH_ARRAY || type == RH_MAP) {
        value->integer = (int64_t)size;
        value->items = *reader;
    } else {
        value->text = rh_span((const char *)reader->at, (size_t)size);
        reader->at += size;
    }
    return true;
}

/* Reads a scalar, or only the head of an array or map. */
static inline bool rh_head_(rh_reader *reader, rh_value *value) {
    uint64_t n;
    *value = rh_blank_(RH_INVALID);
    if (reader->at == reader->end) return false;
    unsigned tag = *reader->at++;
    if (tag >= 0xa0 && tag <= 0xbf) return rh_body_(reader, value, RH_STR, tag & 31);
    if (tag >= 0xd9 && tag <= 0xdb)
        return rh_big_endian_(reader, 1u << (tag - 0xd9), &n) && rh_body_(reader, value, RH_STR, n);
    if (tag >= 0x80 && tag <= 0x9f) return rh_body_(reader, value, tag < 0x90 ? RH_MAP : RH_ARRAY, tag & 15);
    if (tag >= 0xdc && tag <= 0xdf)
        return rh_big_endian_(reader, tag & 1 ? 4 : 2, &n) &&
               rh_body_(reader, value, tag < 0xde ? RH_ARRAY : RH_MAP, n);
    if (tag >= 0xc4 && tag <= 0xc6)
        return rh_big_endian_(reader, 1u << (tag - 0xc4), &n) && rh_body_(reader, value, RH_BIN, n);
    if (tag >= 0xc7 && tag <= 0xc9)
        return rh_big_endian_(reader, 1u << (tag - 0xc7), &n) && rh_body_(reader, value, RH_EXT, n);
    if (tag >= 0xd4 && tag <= 0xd8) return rh_body_(reader, value, RH_EXT, 1u << (tag - 0xd4));
    if (tag == 0xca || tag == 0xcb) {
        if (!rh_big_endian_(reader, tag == 0xca ? 4 : 8, &n)) return false;
        if (tag == 0xca) {
            uint32_t bits = (uint32_t)n;
            float narrow;
            memcpy(&narrow, &bits, 4);
            value->number = narrow;
        } else {
            memcpy(&value->number, &n, 8);
        }
        value->type = RH_FLOAT;
        return true;
    }
    if (tag >= 0xcc && tag <= 0xd3) {
        unsigned width = 1u << (tag & 3);
        if (!rh_big_endian_(reader, width, &n)) return false;
        if (tag >= 0xd0 && width < 8 && n >> (8 * width - 1)) n |= UINT64_MAX << 8 * width;
        value->integer = (int64_t)n;
        value->type = tag < 0xd0 && value->integer < 0 ? RH_UINT : RH_INT;
    } else if (tag <= 0x7f || tag >= 0xe0) {
        value->integer = (int8_t)tag;
        value->type = RH_INT;
    } else if (tag != 0xc1) {
        value->integer = tag == 0xc3;
        value->type = tag == 0xc0 ? RH_NIL : RH_BOOL;
    }
    value->number = value->type == RH_UINT ? (double)(uint64_t)value->integer : (double)value->integer;
    return value->type != RH_INVALID;
}

/* A short cut for most of what a batch holds: a string of under 64 KiB. Reads nothing if it says false. */
static inline bool rh_short_str_(rh_reader *reader, rh_text *text) {
    size_t left = (size_t)(reader->end - reader->at), head = 1, size;
    if (left < 3) return false;
    unsigned tag = reader->at[0], wide = tag - 0xd9;
    if (wide <= 1) {
        head = 2 + wide;
        size = ((size_t)reader->at[1] << 8 | reader->at[2]) >> (8 - 8 * wide);
    } else if ((size = tag - 0xa0) > 31) {
        return false;
    }
    if (size > left - head) return false;
    *text = rh_span((const char *)reader->at + head, size);
    reader->at += head + size;
    return true;
}

static inline uint64_t rh_inside_(const rh_value *value) {
    return (uint64_t)value->integer * (value->type == RH_ARRAY ? 1u : value->type == RH_MAP ? 2u : 0u);
}

/* The next whole value; the reader moves past it. Its type is RH_INVALID at the end, or on bad bytes. */
static inline rh_value rh_next(rh_reader *reader) {
    rh_value value, inner;
    if (!rh_head_(reader, &value)) return rh_blank_(RH_INVALID);
    for (uint64_t left = rh_inside_(&value); left; left--) {
        rh_reader ahead = *reader; /* a copy, which can stay in registers */
        for (rh_text text; left > 1 && rh_short_str_(&ahead, &text);) left--;
        *reader = ahead;
        if (!rh_head_(reader, &inner)) return rh_blank_(RH_INVALID);
        left += rh_inside_(&inner);
    }
    value.items.end = value.items.at ? reader->at : NULL;
    return value;
}

/* A map's value for a key, or nil. */
static inline rh_value rh_get(rh_value map, const char *key) {
    for (int64_t pair = 0; map.type == RH_MAP && pair < map.integer; pair++) {
        rh_value name = rh_next(&map.items), value = rh_next(&map.items);
        if (name.type == RH_STR && rh_equal(name.text, rh_cstr(key))) return value;
    }
    return rh_blank_(RH_NIL);
}

/* ---- 4. Writing msgpack. Start from a zeroed writer, check `failed` at the end, and free `data`. */

typedef struct rh_writer {
    uint8_t *data;
    size_t size, capacity;
    bool failed; /* out of memory, or a value too large for msgpack */
} rh_writer;

__attribute__((cold)) static inline bool rh_grow_(rh_writer *out, size_t size) {
    size_t capacity = 2 * (out->size + size) + 64;
    uint8_t *data = size < SIZE_MAX / 8 ? (uint8_t *)realloc(out->data, capacity) : NULL;
    out->failed = !data;
    if (!data) return false;
    out->data = data;
    out->capacity = capacity;
    return true;
}

/* Appends `size` bytes for the caller to fill. NULL if the writer has failed. */
static inline uint8_t *rh_extend(rh_writer *out, size_t size) {
    if (out->failed || (size >= out->capacity - out->size && !rh_grow_(out, size))) return NULL;
    out->size += size;
    return out->data + out->size - size;
}

static inline void rh_put_raw(rh_writer *out, const void *data, size_t size) {
    uint8_t *at = rh_extend(out, size);
    if (at && size) memcpy(at, data, size);
}

__attribute__((always_inline)) static inline void rh_tagged_(rh_writer *out, unsigned tag, unsigned width,
                                                             uint64_t n) {
    uint8_t *at = rh_extend(out, 1 + width);
    if (!at) return;
    at[0] = (uint8_t)tag;
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    n = __builtin_bswap64(n);
#endif
    memcpy(at + 1, (const uint8_t *)&n + 8 - width, width);
}

static inline void rh_sized_(rh_writer *out, unsigned small_tag, size_t small_limit, unsigned tag32, size_t size) {
    if (size > UINT32_MAX) out->failed = true;
    if (size < small_limit) rh_tagged_(out, small_tag | (unsigned)size, 0, 0);
    else rh_tagged_(out, tag32, 4, size);
}

static inline void rh_put_nil(rh_writer *out) { rh_tagged_(out, 0xc0, 0, 0); }
static inline void rh_put_bool(rh_writer *out, bool value) { rh_tagged_(out, value ? 0xc3 : 0xc2, 0, 0); }
static inline void rh_put_uint(rh_writer *out, uint64_t value) { rh_tagged_(out, 0xcf, 8, value); }
static inline void rh_put_array(rh_writer *out, size_t items) { rh_sized_(out, 0x90, 16, 0xdd, items); }
static inline void rh_put_map(rh_writer *out, size_t pairs) { rh_sized_(out, 0x80, 16, 0xdf, pairs); }

static inline void rh_put_int(rh_writer *out, int64_t value) {
    if (value >= -32 && value < 128) rh_tagged_(out, (uint8_t)value, 0, 0);
    else rh_tagged_(out, 0xd3, 8, (uint64_t)value);
}

static inline void rh_put_float(rh_writer *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, 8);
    rh_tagged_(out, 0xcb, 8, bits);
}

/* The text must be UTF-8: do not cut it inside a character. */
static inline void rh_put_text(rh_writer *out, rh_text text) {
    rh_sized_(out, 0xa0, 32, 0xdb, text.size);
    rh_put_raw(out, text.data, text.size);
}

static inline void rh_put_cstr(rh_writer *out, const char *string) { rh_put_text(out, rh_cstr(string)); }

static inline void rh_put_bin(rh_writer *out, rh_text bytes) {
    rh_sized_(out, 0, 0, 0xc6, bytes.size);
    rh_put_raw(out, bytes.data, bytes.size);
}

/* ---- 5. The per-row helper. Use the fields of these two structs only through the functions below. */

#define RH_MAX_COLUMNS 32

typedef struct rh_row rh_row;

typedef struct rh_plugin {
    const char *name, *summary, *reads[RH_MAX_COLUMNS][2], *adds[RH_MAX_COLUMNS][2];
    int read_count, add_count, option_count;
    double (*score)(rh_row *);
    int32_t (*other)(void *state, const char *method, rh_value payload, rh_writer *reply);
    void (*release)(void *state);
    void *state;
    rh_value config;
    rh_writer config_bytes, options, reply, faults, scratch, added[RH_MAX_COLUMNS];
    int32_t status;
    char message[512], misuse[128];
    double timeout; /* 0 if the plugin has no default of its own */
    bool accepts_blank;
    rh_writer nowhere; /* takes what is written to a column that was never declared */
} rh_plugin;

struct rh_row {
    rh_plugin *plugin;
    rh_value values[RH_MAX_COLUMNS];
    uint32_t added;         /* a bit for each added column that this row has set */
    bool none;
    const char *fault_kind;
    size_t starts[RH_MAX_COLUMNS];
};

#define RH_FORMAT_(plugin, format) do {                                        \
        va_list arguments;                                                     \
        va_start(arguments, format);                                           \
        vsnprintf((plugin)->message, sizeof (plugin)->message, format, arguments); \
        va_end(arguments);                                                     \
    } while (0)

/* 5a. Inside REWARDHOST_PLUGIN, which runs once for each instance. Strings must outlive the instance. */

/* Fails the load with a message, as when an option is out of range. The first refusal is the one shown. */
RH_PRINTF static inline void rh_refuse(rh_plugin *plugin, const char *format, ...) {
    if (plugin->status != RH_OK) return;
    RH_FORMAT_(plugin, format);
    plugin->status = RH_CONFIG_ERROR;
}

static inline void rh_name(rh_plugin *plugin, const char *name, const char *summary) {
    plugin->name = name;
    plugin->summary = summary;
}

static inline void rh_declare_(rh_plugin *plugin, const char *(*columns)[2], int *count, const char *name,
                               const char *type) {
    if (*count == RH_MAX_COLUMNS) {
        rh_refuse(plugin, "a plugin may read %d columns, and add as many", RH_MAX_COLUMNS);
        return;
    }
    columns[*count][0] = name;
    columns[(*count)++][1] = type;
}

/* Columns are numbered from 0 in the order of these calls. Types: "str", "int", "float", "bool", "list",
 * "dict", "any", "texts", "plain_str", "turn", "final_text" and "thinking_and_text", as in docs/plugin-host.md.
 * "str?" is optional. */
static inline void rh_reads(rh_plugin *plugin, const char *name, const char *type) {
    rh_declare_(plugin, plugin->reads, &plugin->read_count, name, type);
}

/* Added columns have their own numbers, also from 0. */
static inline void rh_adds(rh_plugin *plugin, const char *name, const char *type) {
    rh_declare_(plugin, plugin->adds, &plugin->add_count, name, type);
}

static inline void rh_scores_with(rh_plugin *plugin, double (*score)(rh_row *)) { plugin->score = score; }

/* The plugin's own default for the setting `timeout`, in seconds. */
static inline void rh_timeout(rh_plugin *plugin, double seconds) { plugin->timeout = seconds; }

/* A blank `answer` is a gold answer like any other. Without this, the host makes such a row a fault. */
static inline void rh_accepts_blank(rh_plugin *plugin) { plugin->accepts_blank = true; }

/* Answers `host.call` for methods other than "score": write one value and return RH_OK, or write a message
 * with rh_put_raw and return RH_ERROR. */
static inline void rh_answers_with(rh_plugin *plugin, int32_t (*other)(void *, const char *, rh_value, rh_writer *)) {
    plugin->other = other;
}

/* The instance's state: zeroed here, given to `release` (which may be NULL) at the end, and then freed.
 * Call it once. */
static inline void *rh_new_state(rh_plugin *plugin, size_t size, void (*release)(void *state)) {
    if (!(plugin->state = calloc(1, size))) abort();
    plugin->release = release;
    return plugin->state;
}

/* Declares a config key and returns its value, or nil. The host refuses keys that are not declared.
 * Text from config lives as long as the instance. */
static inline rh_value rh_option(rh_plugin *plugin, const char *key, const char *meaning) {
    rh_put_cstr(&plugin->options, key);
    rh_put_cstr(&plugin->options, meaning);
    plugin->option_count++;
    return rh_get(plugin->config, key);
}

static inline double rh_option_number(rh_plugin *plugin, const char *key, double fallback, const char *meaning) {
    rh_value value = rh_option(plugin, key, meaning);
    if (value.type == RH_INT || value.type == RH_UINT || value.type == RH_FLOAT) return value.number;
    if (value.type != RH_NIL) rh_refuse(plugin, "config key '%s' should be a number", key);
    return fallback;
}

static inline bool rh_option_bool(rh_plugin *plugin, const char *key, bool fallback, const char *meaning) {
    rh_value value = rh_option(plugin, key, meaning);
    if (value.type == RH_BOOL) return value.integer != 0;
    if (value.type != RH_NIL) rh_refuse(plugin, "config key '%s' should be true or false", key);
    return fallback;
}

static inline rh_text rh_option_text(rh_plugin *plugin, const char *key, const char *fallback, const char *meaning) {
    rh_value value = rh_option(plugin, key, meaning);
    if (value.type == RH_STR) return value.text;
    if (value.type != RH_NIL) rh_refuse(plugin, "config key '%s' should be text", key);
    return rh_cstr(fallback);
}

/* 5b. Inside the score function. What a row points to is valid until the function returns. */

static inline void *rh_state(const rh_row *row) { return row->plugin->state; }

__attribute__((cold)) static inline void rh_undeclared_(rh_plugin *plugin, int column, const char *by, int count) {
    if (plugin->status != RH_OK) return;
    snprintf(plugin->misuse, sizeof plugin->misuse, "column %d was never declared: %s declared %d, numbered from 0",
             column, by, count);
    plugin->status = RH_ERROR;
}

static inline const rh_value *rh_declared_(const rh_row *row, int column) {
    static const rh_value nil = {RH_NIL, 0, 0, {"", 0}, {NULL, NULL}};
    if ((unsigned)column < (unsigned)row->plugin->read_count) return &row->values[column];
    rh_undeclared_(row->plugin, column, "rh_reads", row->plugin->read_count);
    return &nil;
}

/* An optional column that is absent or null is nil, which reads as empty text and as 0.
 * Here and in rh_add, a column that was never declared fails the whole call. */
static inline rh_value rh_column(const rh_row *row, int column) { return *rh_declared_(row, column); }
static inline rh_text rh_str(const rh_row *row, int column) { return rh_declared_(row, column)->text; }
static inline double rh_number(const rh_row *row, int column) { return rh_declared_(row, column)->number; }

/* `return rh_none(row);` says that the reward does not apply to this row. */
static inline double rh_none(rh_row *row) {
    row->none = true;
    return 0;
}

/* `return rh_fault(row, ...);` makes this row a fault of kind "raised". The other rows keep their rewards. */
RH_PRINTF static inline double rh_fault(rh_row *row, const char *format, ...) {
    RH_FORMAT_(row->plugin, format);
    row->fault_kind = "raised";
    return 0;
}

/* The same, of kind "input": the row cannot be judged, as with a gold answer that does not parse. */
RH_PRINTF static inline double rh_bad_input(rh_row *row, const char *format, ...) {
    RH_FORMAT_(row->plugin, format);
    row->fault_kind = "input";
    return 0;
}

/* Ends the whole call with a ConfigError: these settings cannot score this data. */
RH_PRINTF static inline double rh_misconfigured(rh_row *row, const char *format, ...) {
    RH_FORMAT_(row->plugin, format);
    row->plugin->status = RH_CONFIG_ERROR;
    return 0;
}

/* Where to write this row's one value of an added column: `rh_put_text(rh_add(row, 0), text)`.
 * A later value replaces an earlier one, and a row that writes none gets null. */
static inline rh_writer *rh_add(rh_row *row, int column) {
    if ((unsigned)column >= (unsigned)row->plugin->add_count) {
        rh_undeclared_(row->plugin, column, "rh_adds", row->plugin->add_count);
        row->plugin->nowhere.failed = true; /* so it allocates nothing */
        return &row->plugin->nowhere;
    }
    rh_writer *out = &row->plugin->added[column];
    if (row->added >> column & 1) out->size = row->starts[column];
    row->starts[column] = out->size;
    row->added |= 1u << column;
    return out;
}

/* Memory that is reused from row to row, aligned as by malloc. Asking again may move it, and keeps its
 * contents. NULL if there is no memory, in which case the row is already a fault: just return. */
static inline void *rh_scratch(rh_row *row, size_t size) {
    rh_writer *scratch = &row->plugin->scratch;
    scratch->size = 0;
    scratch->failed = false;
    void *memory = rh_extend(scratch, size);
    if (!memory) rh_fault(row, "out of memory: asked for %zu bytes", size);
    return memory;
}

/* 5c. The table's functions. */

static inline int32_t rh_finish_(rh_plugin *plugin, int32_t status, const char *message, rh_reply *reply) {
    if (plugin->reply.failed) {
        status = RH_ERROR;
        message = "out of memory while writing the reply";
    }
    reply->data = message ? (const uint8_t *)message : plugin->reply.data;
    reply->size = message ? strlen(message) : plugin->reply.size;
    return status;
}

static inline void rh_clear_(rh_writer *out) {
    out->size = 0;
    out->failed = false;
}

static inline void rh_append_(rh_writer *out, const rh_writer *part) {
    rh_put_raw(out, part->data, part->size);
    if (part->failed) out->failed = true;
}

static inline void rh_put_schema_(rh_writer *out, const char *key, const char *(*columns)[2], int count) {
    rh_put_cstr(out, key);
    rh_put_map(out, (size_t)count);
    for (int i = 0; i < 2 * count; i++) rh_put_cstr(out, columns[i / 2][i % 2]);
}

static inline int32_t rh_create_(void (*define)(rh_plugin *), const uint8_t *config, uint64_t size, void **instance,
                                 rh_reply *reply) {
    rh_plugin *plugin = (rh_plugin *)calloc(1, sizeof *plugin);
    if (!(*instance = plugin)) return RH_ERROR;
    rh_put_raw(&plugin->config_bytes, config, (size_t)size);
    if (plugin->config_bytes.failed) return rh_finish_(plugin, RH_ERROR, "out of memory", reply);
    rh_reader reader = rh_reader_of(plugin->config_bytes.data, size);
    plugin->config = rh_next(&reader);
    if (plugin->config.type != RH_MAP) return rh_finish_(plugin, RH_ERROR, "config is not a msgpack map", reply);
    define(plugin);
    if (!plugin->name || !plugin->score) rh_refuse(plugin, "REWARDHOST_PLUGIN must call rh_name and rh_scores_with");
    if (plugin->status != RH_OK) return rh_finish_(plugin, plugin->status, plugin->message, reply);

    rh_writer *out = &plugin->reply;
    rh_put_map(out, 8);
    rh_put_cstr(out, "timeout");
    if (plugin->timeout != 0) rh_put_float(out, plugin->timeout);
    else rh_put_nil(out);
    rh_put_cstr(out, "accepts_blank");
    rh_put_bool(out, plugin->accepts_blank);
    rh_put_cstr(out, "name");
    rh_put_cstr(out, plugin->name);
    rh_put_cstr(out, "summary");
    rh_put_cstr(out, plugin->summary ? plugin->summary : "");
    rh_put_cstr(out, "per_row");
    rh_put_bool(out, true);
    rh_put_schema_(out, "reads", plugin->reads, plugin->read_count);
    rh_put_schema_(out, "adds", plugin->adds, plugin->add_count);
    rh_put_cstr(out, "options");
    rh_put_map(out, (size_t)plugin->option_count);
    rh_append_(out, &plugin->options);
    return rh_finish_(plugin, RH_OK, NULL, reply);
}

/* Points a reader at each column that the plugin reads, in one pass. Returns the number of rows, or -1. */
static inline int64_t rh_open_batch_(const rh_plugin *plugin, rh_reader reader, rh_reader *columns) {
    int64_t rows = -1, lengths[RH_MAX_COLUMNS];
    rh_value batch, table;
    for (int i = 0; i < plugin->read_count; i++) columns[i].at = columns[i].end = NULL;
    if (!rh_head_(&reader, &batch) || batch.type != RH_MAP) return -1;
    while (batch.integer--) {
        rh_text key = rh_next(&reader).text;
        if (!rh_equal(key, rh_cstr("columns"))) {
            rh_value value = rh_next(&reader);
            if (value.type == RH_INVALID) return -1;
            if (value.type == RH_INT && rh_equal(key, rh_cstr("rows"))) rows = value.integer;
            continue;
        }
        if (!rh_head_(&reader, &table) || table.type != RH_MAP) return -1;
        while (table.integer--) {
            rh_text name = rh_next(&reader).text;
            rh_value column = rh_next(&reader);
            if (column.type != RH_ARRAY) return -1;
            for (int i = 0; i < plugin->read_count; i++) {
                if (!rh_equal(name, rh_cstr(plugin->reads[i][0]))) continue;
                columns[i] = column.items;
                lengths[i] = column.integer;
            }
        }
    }
    for (int i = 0; i < plugin->read_count; i++)
        if (columns[i].at ? lengths[i] != rows : !strchr(plugin->reads[i][1], '?')) return -1;
    return rows <= INT32_MAX ? rows : -1;
}

static inline void rh_put_fault_(rh_writer *out, int64_t row, const char *kind, const char *message) {
    rh_put_map(out, 3);
    rh_put_cstr(out, "row");
    rh_put_int(out, row);
    rh_put_cstr(out, "kind");
    rh_put_cstr(out, kind);
    rh_put_cstr(out, "message");
    rh_put_bin(out, rh_cstr(message)); /* not a string: printf may have cut a character in two */
}

static inline int32_t rh_score_(rh_plugin *plugin, rh_reader payload, rh_progress *progress, rh_reply *reply) {
    rh_reader columns[RH_MAX_COLUMNS];
    int64_t rows = rh_open_batch_(plugin, payload, columns), done = 0;
    if (rows < 0)
        return rh_finish_(plugin, RH_ERROR, "the payload is not a batch with the columns that it reads", reply);

    rh_writer *out = &plugin->reply;
    size_t fault_count = 0;
    rh_clear_(&plugin->faults);
    for (int i = 0; i < plugin->add_count; i++) rh_clear_(&plugin->added[i]);
    rh_put_map(out, 3);
    rh_put_cstr(out, "rewards");
    size_t count_at = out->size;
    rh_tagged_(out, 0xdd, 4, 0);

    rh_row row;
    row.plugin = plugin;
    for (int i = 0; i < RH_MAX_COLUMNS; i++) row.values[i] = rh_blank_(RH_NIL);
    for (; done < rows; done++) {
        progress->row = done;
        if (progress->stop) break;
        for (int i = 0; i < plugin->read_count; i++) {
            if (row.values[i].type == RH_STR && rh_short_str_(&columns[i], &row.values[i].text)) continue;
            if (columns[i].at) row.values[i] = rh_next(&columns[i]);
        }
        row.added = 0;
        row.none = false;
        row.fault_kind = NULL;
        double reward = plugin->score(&row);
        if (plugin->status != RH_OK) break;
        if (row.fault_kind) {
            rh_put_fault_(&plugin->faults, done, row.fault_kind, plugin->message);
            fault_count++;
        }
        if (row.none || row.fault_kind) rh_put_nil(out);
        else rh_put_float(out, reward);
        for (int i = 0; i < plugin->add_count; i++)
            if (!(row.added >> i & 1)) rh_put_nil(&plugin->added[i]);
    }
    progress->row = -1;
    if (plugin->status == RH_ERROR) return rh_finish_(plugin, RH_ERROR, plugin->misuse, reply);
    if (plugin->status != RH_OK) return rh_finish_(plugin, plugin->status, plugin->message, reply);

    for (size_t i = 0; i < 4 && !out->failed; i++) out->data[count_at + 4 - i] = (uint8_t)(done >> 8 * i);
    rh_put_cstr(out, "columns");
    rh_put_map(out, (size_t)plugin->add_count);
    for (int i = 0; i < plugin->add_count; i++) {
        rh_put_cstr(out, plugin->adds[i][0]);
        rh_put_array(out, (size_t)done);
        rh_append_(out, &plugin->added[i]);
    }
    rh_put_cstr(out, "faults");
    rh_put_array(out, fault_count);
    rh_append_(out, &plugin->faults);
    return rh_finish_(plugin, RH_OK, NULL, reply);
}

static inline int32_t rh_call_(void *instance, const char *method, const uint8_t *payload, uint64_t size,
                               rh_progress *progress, rh_reply *reply) {
    rh_plugin *plugin = (rh_plugin *)instance;
    rh_reader reader = rh_reader_of(payload, size);
    rh_clear_(&plugin->reply);
    plugin->status = RH_OK;
    if (strcmp(method, "score") == 0) return rh_score_(plugin, reader, progress, reply);
    if (!plugin->other) return rh_finish_(plugin, RH_ERROR, "the plugin has no such method", reply);
    return rh_finish_(plugin, plugin->other(plugin->state, method, rh_next(&reader), &plugin->reply), NULL, reply);
}

static inline void rh_destroy_(void *instance) {
    rh_plugin *plugin = (rh_plugin *)instance;
    if (plugin->release) plugin->release(plugin->state);
    for (int i = 0; i < plugin->add_count; i++) free(plugin->added[i].data);
    free(plugin->state);
    free(plugin->config_bytes.data);
    free(plugin->options.data);
    free(plugin->reply.data);
    free(plugin->faults.data);
    free(plugin->scratch.data);
    free(plugin);
}

/* Defines the exported function. Follow it with a body that describes `plugin`, once in a library. */
#define REWARDHOST_PLUGIN(plugin)                                                                              \
    static void rh_define_(rh_plugin *plugin);                                                                 \
    static int32_t rh_create_defined_(const uint8_t *config, uint64_t size, void **instance, rh_reply *reply) { \
        return rh_create_(rh_define_, config, size, instance, reply);                                          \
    }                                                                                                          \
    RH_EXPORT const rh_table *rewardhost_plugin(void) {                                                        \
        static const rh_table table = {RH_ABI_VERSION, sizeof(rh_table), rh_create_defined_, rh_call_, rh_destroy_}; \
        return &table;                                                                                         \
    }                                                                                                          \
    static void rh_define_(rh_plugin *plugin)

#endif
