"""Patterns as automata, and the search for a text that some match and others don't."""
