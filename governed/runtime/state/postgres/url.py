"""A database's URL, taken apart so that its password is in nothing that is shown or recorded."""

from __future__ import annotations

import os
import re
from urllib.parse import parse_qsl, unquote

from governed.errors import InputError

_URL = re.compile(
    r"postgres(?:ql)?://(?:[^:@/?#]*(?::(?P<password>[^@/?#]*))?@)?"
    r"(?P<hosts>(?:(?:[\w.%-]+|\[[\w:.%]+\])(?::\d{1,5})?)?(?:,(?:[\w.%-]+|\[[\w:.%]+\])(?::\d{1,5})?)*)"
    r"(?P<name>/[^@/?#\s]*)?(?:\?(?P<query>[^@#\s]*))?"
)


class DatabaseUrl:
    def __init__(self, url: str) -> None:
        self.url = url.strip()
        if not (parts := _URL.fullmatch(self.url)):  # nothing is quoted, since any part might be the password
            advice = "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? # in the password %-encoded."
            raise InputError("the state is neither a folder nor a PostgreSQL URL that can be read", advice)
        self._options = dict(parse_qsl(parts["query"] or ""))
        self._name = f"{parts['hosts']}{parts['name'] or ''}"
        given = parts["password"] or "", self._options.get("password", ""), self._options.get("sslpassword", "")
        self._passwords = [form for each in given if each for form in (each, unquote(each))]

    def __str__(self) -> str:
        return f"the database {self._name}".strip()

    def hidden(self, text: str) -> str:
        for password in self._passwords:
            text = text.replace(password, "***")
        return text

    def secret_files(self) -> list[str]:
        """Those from which the driver may read a password or a key."""
        named = [self._options.get(key) for key in ("passfile", "sslkey")]
        named += [os.environ.get(key) for key in ("PGPASSFILE", "PGSSLKEY", "PGSERVICEFILE")]
        usual = "~/.pgpass", "~/.pg_service.conf", "~/.postgresql"
        return [os.path.abspath(os.path.expanduser(each)) for each in (*usual, *named) if each]
