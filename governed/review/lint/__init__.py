"""Rules that are valid, and probably not what their author meant."""
