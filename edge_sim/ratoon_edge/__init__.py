"""Ratoon's device library. Start at `ratoon_edge.device.Device`, or `ratoon_edge.model.Model` alone."""
