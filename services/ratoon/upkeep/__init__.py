"""Backups, restores, checks and clean-up: all that compares the rows with the objects."""
