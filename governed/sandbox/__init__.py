"""Kernel confinement: `start` runs a program under policy layers, with pipes. docs/containment.md has the whole.

The kernel refuses everything by default. `survey` finds the folders that Landlock can grant whole, and `filters` closes
what Landlock leaves open. A call that needs a closer look is held by seccomp and arrives as one of the `notices`:
`file_calls` answers those about paths, and `proxy` those about connections. Either does the work itself and hands back
the result, so a program gains nothing by changing an argument after it was read. `launcher` does the forking.
`census` and `scratch` bound its processes and its own folder, and `refusals` says what it would need to be granted.

Nothing here is public. Other systems may import only `settings`, `machine`, `program`, `process` and `toolchains`.
"""
