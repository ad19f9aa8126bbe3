"""A database's URL, taken apart so that its password is in nothing that is shown or recorded."""

from __future__ import annotations

import os
import re
from urllib.parse import parse_qsl, unquote, urlencode

from governed.errors import InputError

_URL = re.compile(
    r"postgres(?:ql)?://(?:[^:@/?#]*(?::(?P<password>[^@/?#]*))?@)?"
    r"(?P<hosts>(?:(?:[\w.%-]+|\[[\w:.%]+\])(?::\d{1,5})?)?(?:,(?:[\w.%-]+|\[[\w:.%]+\])(?::\d{1,5})?)*)"
    r"(?P<name>/[^@/?#\s]*)?(?:\?(?P<query>[^@#\s]*))?"
)

# Options of libpq, and of some hosts' URLs, that the driver would send to the server as settings.
_READ_HERE = {"connect_timeout", "application_name", "fallback_application_name"}
_WITHOUT_EFFECT = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),  # we ping
    *("client_encoding", "sslcompression", "sslsni", "load_balance_hosts", "pgbouncer", "supa"),
}
# Protections that the driver can't give, with the values that don't insist on them.
_NOT_OFFERED = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "sslcertmode": ("allow",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "hostaddr": (),
}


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
        self._check_options()
        options = self._options
        self.application = options.get("application_name") or options.get("fallback_application_name") or "governed"
        self.connect_seconds = int(options.get("connect_timeout", 0))
        self.trusts_system_roots = options.get("sslrootcert") == "system"  # which implies verify-full
        left_out = _READ_HERE | _WITHOUT_EFFECT | _NOT_OFFERED.keys()
        left_out |= {"sslrootcert", "sslmode"} if self.trusts_system_roots else set()
        kept = {key: value for key, value in options.items() if key not in left_out}
        self.for_driver = f"{self.url.partition('?')[0]}?{urlencode(kept)}"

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

    def _check_options(self) -> None:
        for key, harmless in _NOT_OFFERED.items():
            if key in self._options and self._options[key] not in harmless:
                advice = "To be sure of the server, put `sslmode=verify-full&sslrootcert=system` in its place."
                raise InputError(f"the URL of {self} asks for `{key}`, which the driver can't give", advice)
        if not self._options.get("connect_timeout", "0").isdecimal():
            raise InputError(f"`connect_timeout` in the URL of {self} must be a whole number of seconds")
        if self._options.get("sslrootcert") == "system" and self._options.keys() & {"sslcert", "sslkey", "sslcrl"}:
            advice = "Name the file of roots, such as /etc/ssl/certs/ca-certificates.crt."
            raise InputError(f"the URL of {self} can't have `sslrootcert=system` beside other TLS files", advice)
