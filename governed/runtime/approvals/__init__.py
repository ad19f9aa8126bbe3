"""Asking people about calls, and taking their answers."""
