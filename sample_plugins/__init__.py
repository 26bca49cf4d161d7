"""Rewards written in Python."""
