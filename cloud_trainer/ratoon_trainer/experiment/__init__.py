"""Compares strategies offline under paper 1's protocol, with the service's own strategy and export code."""
