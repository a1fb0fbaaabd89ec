"""Writes and compares model files. None of it needs torch, so the sweep can give a release new names and warnings."""
