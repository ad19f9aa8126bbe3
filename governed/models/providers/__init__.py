"""Hosted and local providers: their presets, their settings, and signing in."""
