"""What needs no cluster."""

import subprocess
import sys

import pytest

from rewardhost import ConfigError, LoadError, LoadOptions
from rewardhost.backends.ray.shipment import Shipment
from rewardhost.host import wire
from rewardhost.host.reference import choose


def shipped(plugin, **settings):
    """The shipment as a node gets it."""
    options = LoadOptions.parse(settings)
    reference, backend = choose(str(plugin), None, options.backend, options.written)
    return Shipment(*wire.unpack(wire.pack(Shipment.of(reference, backend, options))))


def test_any_runs_here_without_a_cluster_and_leaves_ray_alone():
    script = """if True:
        import sys
        from rewardhost import PluginHost
        with PluginHost() as host:
            handle = host.load("builtin:exact_match", distribution="any")
            assert handle.score({"completion": ["4"], "answer": ["4"]}).rewards == [1]
        assert "ray" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_remote_without_a_cluster_says_what_to_do(host, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(ConfigError, match=r"the extra 'ray'|never starts one"):
        host.load("builtin:exact_match", distribution={"tag": "judge"})


def test_a_shipment_loads_when_its_sources_are_gone(host, write):
    source = "import helper\ndef score(completion, config):\n    return helper.WORTH * config['by']"
    files = [write("helper.py", "WORTH = 7"), write("one.py", source)]
    shipment = shipped(f"{files[1]}:score", config={"by": 2})
    for file in files:
        file.unlink()
    for _ in range(2):  # the second finds the files in place
        assert shipment.load(host).score({"completion": ["a"]}).rewards == [14]


def test_c_travels_with_what_it_includes_and_links(write, tmp_path):
    wanted = [
        write("main.c", '#include "rewardhost.h"\n#include <stdio.h>\n  # include "near.h"\n#include <far.h>'),
        write("near.h", '#include "near.h"'),
        write("elsewhere/far.h", ""),
        write("more.c", ""),
    ]
    write("unrelated.h", "")
    assert shipped(tmp_path / "main.c", cflags=["-Ielsewhere", "more.c", "-lm"]).files.keys() == set(map(str, wanted))


def test_a_node_with_other_code_is_refused(host):
    shipment = shipped("builtin:exact_match", backend="python")
    assert shipment.load(host).name == "exact_match"
    with pytest.raises(LoadError, match="differs from the driver's"):
        shipment._replace(files=dict.fromkeys(shipment.files, b"newer")).load(host)
    with pytest.raises(LoadError, match=r"the driver has 99\.0"):
        shipment._replace(version="99.0").load(host)
