"""The networks, their losses and their precision."""
