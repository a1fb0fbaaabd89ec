"""Compares strategies offline under the papers' protocols, with the service's own strategy and export code."""
