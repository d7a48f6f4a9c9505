"""Measurements of the shipped models on real data."""
