"""An auditor's keys and lists come by mail and through editors."""

import codecs
import shutil
from pathlib import Path

import pytest

from tests.kit import ROOT, cli

FILES = {"--witness-key": "witness.pub", "--witnessed": "seen.note", "--tsa-root": "root.pem"}
SAVED = {
    "with CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "with a byte order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "as UTF-16": lambda text: text.encode("utf-16"),
    "with no last newline": lambda text: text.rstrip().encode(),
    "among blank lines": lambda text: f"\n{text}\n\n".encode(),
    "with trailing spaces": lambda text: text.replace("\n", " \n").encode(),
}


@pytest.fixture(autouse=True)
def stored(work):
    shutil.copytree(ROOT / "tests/compatibility/v2/witnessed", work, dirs_exist_ok=True)


def verify(**others):
    return cli("ledger", "verify", "bundle.zip", *(part for pair in (FILES | others).items() for part in pair))


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_each_reads_like_the_clean_one_however_it_was_saved(saved):
    clean = verify()
    for file in map(Path, FILES.values()):
        file.write_bytes(saved(file.read_text("utf-8")))
    assert (verify().output, clean.exit_code, clean.stdout.count("vouches for")) == (clean.output, 0, 2)


@pytest.mark.parametrize("option", FILES)
@pytest.mark.parametrize("file", ["nowhere", "ledger", "cursor.json", "bundle.zip"])
def test_a_file_of_another_kind_is_named(option, file):
    done = verify(**{option: file})
    assert done.exit_code == 2 and done.stderr.startswith("error: ") and file in done.stderr.splitlines()[0]
