"""`rewardhost serve`."""

import logging

from rewardhost.integrations.server import serve

from .terminal import make_way_for_plugins, say, table

_CLIENTS = {
    "": "adapters",
    "/score": "any client",
    "/openrlhf": "OpenRLHF",
    "/slime": "slime",
    "/metrics": "Prometheus",
}


def serve_config(config: str, host: str, port: int, run: str | None) -> None:
    stdout = make_way_for_plugins()
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")

    def announce(base: str, query: str) -> None:
        say(f"Serving {config}. Whoever has one of these URLs can use it:", stdout)
        say(table([client, f"{base}{route or '/'}{query}"] for route, client in _CLIENTS.items()), stdout)
        stdout.flush()

    serve(config, host, port, run, announce)
