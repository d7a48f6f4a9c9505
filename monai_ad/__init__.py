"""Tissue maps, volumes and a dementia probability from a T1 brain MRI. For research, not diagnosis."""

__version__ = "0.1.0"
