"""Part 1 of rewardhost.h, for cffi. Run this file to write `_abi.py`, which is what the host imports.

Parsing the declarations takes 35 ms, which every new process and every replaced worker would pay.
"""

from pathlib import Path

import cffi

DECLARATIONS = """
    typedef struct { const char *data; uint64_t size; } rh_reply;
    typedef struct {
        uint32_t abi_version, size;
        int32_t (*create)(const char *, uint64_t, void **, rh_reply *);
        int32_t (*call)(void *, const char *, const char *, uint64_t, int64_t *, rh_reply *);
        void (*destroy)(void *);
    } rh_table;
    const rh_table *rewardhost_plugin(void);
"""


def write(target: Path) -> None:
    ffi = cffi.FFI()
    ffi.cdef(DECLARATIONS)
    ffi.set_source("rewardhost.backends.c._abi", None)
    ffi.emit_python_code(str(target))


if __name__ == "__main__":
    write(Path(__file__).with_name("_abi.py"))
