"""What a program may read and import: the standard library, the named packages, and the libraries that they link."""

import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.machinery import all_suffixes
from pathlib import Path

from rewardhost import ConfigError

_C_LIBRARY = re.compile(r"/libc(-[\d.]+)?\.so")
_SYSTEM_FILES = ("/etc/ld.so.cache", "/dev/urandom", "/dev/random", "/dev/zero")


@dataclass(frozen=True)
class Readable:
    modules: dict[str, str]
    """The file of each top-level module."""
    paths: list[str]


def find_readable(packages: Iterable[str | os.PathLike[str]]) -> Readable:
    places = [*_standard_library(), Path(__file__).parent / "guest", *map(_locate, packages)]
    modules = {}
    for place in places:
        name, dot, suffix = place.name.partition(".")
        if dot + suffix in all_suffixes():
            modules[name] = str(place)
        elif not dot and (place / "__init__.py").is_file():
            modules[name] = str(place / "__init__.py")
    # A wheel keeps the libraries that it links in a folder beside its package.
    bundled = [libraries for place in places if (libraries := place.with_name(f"{place.name}.libs")).is_dir()]
    # Each rule costs every program a little, so none is made for what lies in a folder that has one.
    covered = set(places)
    outermost = [place for place in places if place.parent not in covered]
    return Readable(modules, [*map(str, (*outermost, *bundled, *_shared_libraries())), *_SYSTEM_FILES])


def _locate(package: str | os.PathLike[str]) -> Path:
    if isinstance(package, os.PathLike):
        place = Path(package).absolute()
        if place.is_file() or (place / "__init__.py").is_file():
            return place
        raise ConfigError(f"packages: {place} is neither a module nor a folder with an __init__.py")
    spec = importlib.util.find_spec(package) if isinstance(package, str) and package.isidentifier() else None
    if spec is None or spec.origin is None or not spec.has_location:
        raise ConfigError(f"packages: no top-level package named {package!r} is installed")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


@cache
def _standard_library() -> list[Path]:
    """Its entries one by one, since site-packages may be among them."""
    library = Path(sysconfig.get_path("stdlib"))
    extensions = Path(sysconfig.get_path("platstdlib", vars={"platbase": sys.base_exec_prefix})) / "lib-dynload"
    entries = [*library.iterdir(), *extensions.glob("*.so")]
    return [entry for entry in entries if not entry.name.endswith("-packages")]


def _shared_libraries() -> Iterator[Path]:
    """Those beside the C library and the interpreter, which is where `zlib`, `ssl` and the like find theirs."""
    with open("/proc/self/maps") as maps:
        loaded = {Path(line.split(maxsplit=5)[-1].strip()) for line in maps if _C_LIBRARY.search(line)}
    system = {library.parent for library in loaded}
    others = {Path(sys.base_prefix, "lib"), *map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))}
    for folder in system | others:
        # One rule is cheaper than a thousand, but not for a folder that may hold more than libraries.
        if folder in system and not any(folder.glob("python3*/*-packages")):
            yield folder
        else:
            yield from {library.resolve() for library in folder.glob("*.so*") if library.is_file()}
