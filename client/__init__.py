"""Asks an OpenAI-compatible server."""

__all__: list[str] = []
