"""`Trust-v0`: scheduling when workers lie and GPUs fail. The rules are in docs/trust.md."""
