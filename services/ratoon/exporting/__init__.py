"""Writes a project's observations out, in forms that other tools read and that an import takes back."""
