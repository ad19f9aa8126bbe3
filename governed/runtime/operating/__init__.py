"""What an operator does to a live system: halting calls, trying a manifest in shadow, erasing, and restoring.

Each is an `Extension` of the runs that it concerns.
"""
