"""People, their labels, and splits by person."""
