"""The HTTP service. It keeps no state of its own, and never imports torch."""
