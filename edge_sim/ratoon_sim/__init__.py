"""Simulated links, fleets and curators. They drive the real device library over real HTTP."""
