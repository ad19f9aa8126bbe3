"""Asks Z3 whether a call exists of which some conditions hold. Only `searching` and `worlds` import it.

Give a `CallProblem` (`problem`) to `search` (`searching`), which finds a `World` or proves that there is none.
`semantics` says what each operator means, `translating` turns a condition into terms of a `script`, `argument_types`
adds what a tool's schema says, and `guesses` helps with the functions that the solver doesn't understand.
"""
