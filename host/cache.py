"""Where compiled plugins and journals are kept."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """`$REWARDHOST_CACHE_DIR`, else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("REWARDHOST_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("rewardhost")
