"""One self-contained HTML file.

`headline` says what was checked, `sections` lays out the audit's populations, and `chart` draws them. `digest` gathers
what only the entries say, and packs rows for the page's script. `markup` escapes every text, and `page` joins it all.
"""
