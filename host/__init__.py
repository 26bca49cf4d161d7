"""The contract with plugins, and what keeps it. Users import its public names from `rewardhost`.

Other folders import the modules that are listed here.
"""

__all__ = [
    "authoring",
    "cache",
    "call",
    "columns",
    "description",
    "enforcement",
    "errors",
    "events",
    "fault_watch",
    "final_text",
    "forks",
    "functions",
    "handle",
    "job",
    "lazy",
    "loop_thread",
    "meta",
    "options",
    "paths",
    "plugin_host",
    "reference",
    "reply",
    "runner",
    "schema",
    "scores",
    "slices",
    "supervisor",
    "turns",
    "values",
    "wire",
]
