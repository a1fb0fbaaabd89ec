"""Learning, export and the gate. torch is imported only where a network is trained or converted."""
