"""Adapters for trainers. Importing one imports no trainer."""
