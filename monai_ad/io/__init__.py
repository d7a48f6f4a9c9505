"""Scans in; maps, tables and weights out."""
