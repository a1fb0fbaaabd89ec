"""What is particular to counting leaves: the fused network, the closed-form head, its adaptation and its gate."""
