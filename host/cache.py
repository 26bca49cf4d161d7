"""Where compiled plugins and journals are kept."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """`$REWARDHOST_CACHE_DIR`, else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("REWARDHOST_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("rewardhost")


def writable_folder(name: str) -> Path:
    """A folder for what can be made again: in the cache, or, where that cannot be written, one for this process."""
    folder = cache_dir() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = _temporary_cache(os.getpid()) / name
        folder.mkdir(exist_ok=True)
    return folder


@cache
def _temporary_cache(owner: int) -> Path:
    def remove() -> None:
        if os.getpid() == owner:  # a forked child runs its parent's exit handlers too
            shutil.rmtree(folder, ignore_errors=True)

    folder = Path(tempfile.mkdtemp(prefix="rewardhost-"))
    atexit.register(remove)
    return folder
