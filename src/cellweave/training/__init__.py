"""The training loop and checkpoint format that every model uses."""
