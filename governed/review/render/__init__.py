"""Rulings and manifests, laid out for people and for other programs."""
