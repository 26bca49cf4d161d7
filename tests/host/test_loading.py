import pickle
import subprocess
import sys

import pytest
from support import PLUGINS

import rewardhost
from rewardhost import ConfigError, LoadError

C, PYTHON = PLUGINS / "moody.c", PLUGINS / "moody.py"


@pytest.mark.parametrize(
    ("plugin", "settings", "backend"),
    [
        (PYTHON, {}, "sidecar"),
        (C, {}, "sidecar"),
        ("builtin:numeric_answer", {}, "c"),
        ("builtin:numeric_answer", {"workers": 2, "timeout": None}, "c"),
        ("builtin:numeric_answer", {"timeout": 5}, "sidecar"),
        ("builtin:exact_match", {"memory_limit": "1GiB"}, "sidecar"),
    ],
)
def test_the_default_backend(host, plugin, settings, backend):
    assert host.load(plugin, **settings).backend == backend


@pytest.mark.parametrize(
    ("plugin", "settings", "message"),
    [
        (PYTHON, {"backend": "python", "timeout": 5}, "'python' cannot honour 'timeout'"),
        (PYTHON, {"backend": "python", "workers": 2}, "'python' cannot honour 'workers'"),
        (C, {"backend": "c", "memory_limit": "1GB", "env": {"A": "b"}}, "cannot honour 'env', 'memory_limit'"),
        (PYTHON, {"backend": "c"}, "use 'python' or 'sidecar'"),
        (C, {"backend": "python"}, "use 'c' or 'sidecar'"),
        (PYTHON, {"backend": "sidcar"}, "did you mean 'sidecar'"),
        (PYTHON, {"cflags": ["-O3"]}, "for a .c file"),
        (PYTHON, {"timeot": 5}, "unknown setting 'timeot' .did you mean 'timeout'"),
        (PYTHON, {"timeout": 0}, "'timeout' is 0"),
        (PYTHON, {"timeout": float("nan")}, "'timeout' is nan"),
        (PYTHON, {"workers": True}, "'workers' is True"),
        (PYTHON, {"on_fault": float("nan")}, "a finite number"),
        (PYTHON, {"on_fault": False}, "a finite number"),
        (PYTHON, {"on_fault": {"timout": 0}}, "the kinds of fault are"),
        (PYTHON, {"memory_limit": "lots"}, "such as"),
        (PYTHON, {"config": {"scale": print}}, "plain data"),
        (PYTHON, {"command": ["true"]}, "either a plugin or a command"),
        (4, {}, "give a function, or name the plugin's file"),
        (PYTHON, {"env": {"A=1": ""}}, "illegal environment variable name"),
        (None, {}, "either a plugin or a command"),
        (None, {"command": "grader --serve"}, "valid list"),
    ],
)
def test_bad_settings(host, plugin, settings, message):
    with pytest.raises(ConfigError, match=message):
        host.load(plugin, **settings)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("absent.py", "no plugin file"),
        ("absent.c", "no plugin file"),
        ("absent.module", "no Python module 'absent.module'"),
        ("builtin:exact", "installed are .*exact_match"),
        ("./grader", "for a program, set command"),
    ],
)
def test_missing_plugins(host, plugin, message):
    with pytest.raises(LoadError, match=message):
        host.load(plugin)


def test_a_missing_program(host):
    with pytest.raises(LoadError, match="no program './absent'"):
        host.load(command=["./absent"])


def test_every_public_name_resolves_and_every_error_pickles():
    arguments = {"PluginContract": ("this", "that", 3), "PluginFault": ("text", rewardhost.Scores([None]))}
    for name in rewardhost.__all__:
        found = getattr(rewardhost, name)
        if isinstance(found, type) and issubclass(found, Exception):
            error = found(*arguments.get(name, ["text"]))
            copy = pickle.loads(pickle.dumps(error))
            assert (type(copy), str(copy), vars(copy)) == (found, str(error), vars(error))


def test_writing_a_plugin_imports_nothing_heavy():
    code = "import sys; from rewardhost import reward, BadInput, Schema; print({'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
