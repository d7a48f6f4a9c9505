"""Ignite trainers, evaluators and handlers."""
