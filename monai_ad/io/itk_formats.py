"""Formats that ITK reads."""
