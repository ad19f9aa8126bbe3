"""Comparing two manifests: field by field, then call by call, with a witness for each widening."""
