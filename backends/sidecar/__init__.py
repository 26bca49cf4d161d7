"""Plugins in supervised worker processes."""
