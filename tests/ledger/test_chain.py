"""Each check of the chain, with a ledger that fails it alone."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

from governed.errors import InputError
from governed.ledger import entry, verify
from governed.ledger.merkle import Frontier
from governed.ledger.proofs import load_proofs
from governed.ledger.segments import segments
from tests.kit import LEDGER, entries
from tests.ledger.kit import fill, lines_of, make_key, put_lines, rechain


def hashed(body):
    return b'%b,"hash":"%b"}\n' % (body, sha256(b"\0" + body).hexdigest().encode())


def altered(line, old, new):
    assert old in line
    return hashed(line[:-76].replace(old, new))


def finding():
    return verify(LEDGER).findings[0].message


def test_an_entry_that_was_replaced_and_hashed_again_breaks_the_next_link():
    fill(3)
    lines = lines_of()
    put_lines([lines[0], altered(lines[1], b"note 0", b"other"), *lines[2:]])
    assert "doesn't follow from the one before" in finding()


def test_so_does_the_last_of_a_segment():
    fill(3, segment_bytes=1)
    segment = segments(Path(LEDGER))[1]
    segment.write_bytes(altered(segment.read_bytes(), b"note 0", b"other"))
    assert "doesn't follow from the one before" in finding()


def test_a_missing_segment_and_stray_bytes_between_two_are_named():
    fill(3, segment_bytes=1)
    segment = segments(Path(LEDGER))[1]
    segment.write_bytes(segment.read_bytes() + b'{"seq"')
    assert "doesn't match its hash" in finding()
    segment.unlink()
    assert "entries are missing before it" in finding()


def test_a_checkpoint_with_no_segment_is_a_finding():
    fill(1, key=make_key())
    segments(Path(LEDGER))[0].unlink()
    assert finding() == "every segment is gone"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda found: found.pop(0), "isn't ledger.created"),
        (lambda found: found[1].update(manifest="sha256:../../elsewhere"), "isn't a manifest's hash"),
        (lambda found: found[1].update(time=7), "isn't an entry"),
    ],
)
def test_a_sound_chain_of_unsound_entries_is_a_finding(change, words):
    fill(2)
    change(found := entries())
    rechain(found)
    assert words in finding()


def test_a_second_seq_cannot_hide_the_first():
    fill(1)
    lines = lines_of()
    put_lines([lines[0], altered(lines[1], b'"text"', b'"seq":9,"text"')])
    assert "isn't an entry" in finding()
    with pytest.raises(ValueError, match="doesn't start with seq"):
        entry.decode(lines_of()[1].strip())


def test_a_frontier_or_a_proof_that_this_release_cannot_read_is_refused():
    with pytest.raises(ValueError, match=r"."):
        Frontier(3, [bytes(32)])
    Path("proof.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(InputError, match="newer release"):
        load_proofs("proof.json")
