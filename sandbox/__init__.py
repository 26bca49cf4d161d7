"""Runs code that nobody trusts."""

__all__: list[str] = []
