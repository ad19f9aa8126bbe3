"""Asking a witness: what a proof is made from, and what each refusal is taken to mean."""

import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governed import Ledger
from governed.errors import InputError, LedgerError
from governed.formats.notes import Note, SigningKey
from governed.ledger.vouching.requesting import ThirdPartyReply
from governed.ledger.vouching.witness_client import WitnessClient, fetch_list
from governed.ledger.vouching.witness_list import WitnessList
from tests.kit import LEDGER, web_server
from tests.ledger.kit import KEY, fill, make_key
from tests.ledger.vouchers import witness

FIRST = Path(LEDGER, "000000000000.jsonl")


@pytest.fixture
def server():
    with witness() as server:
        yield server


@pytest.fixture
def client(server):
    """The witness has cosigned the ledger's two entries, which have a segment each."""
    fill(1, key=KEY, segment_bytes=1)
    client = WitnessClient(Path(LEDGER), server.url)
    with closing(client.party):
        client.fetch()
        yield client


def test_a_witness_is_asked_once_for_each_checkpoint_and_the_proof_reads_only_what_is_new(client, server):
    fill(2, key=KEY)
    FIRST.write_text("damaged\n")
    assert [client.fetch().checkpoint.size for _ in range(2)] == [4, 4]
    assert [each.body.split()[1] for each in server.requests] == [b"0", b"2", b"4"]


def test_without_its_bookmarks_a_proof_reads_from_the_start_which_must_be_sound(client):
    fill(2, key=KEY)
    for folder in (Path(LEDGER), client.shelf.folder):
        (folder / "frontier").unlink()
    assert client.fetch().checkpoint.size == 4
    fill(1, key=KEY)
    FIRST.write_text("damaged\n")
    with pytest.raises(LedgerError, match="doesn't match its checkpoint"):
        client.fetch()


@pytest.mark.parametrize(("unseen", "is_provable"), [(1, True), (2, False)])
def test_entries_that_are_pruned_before_the_witness_saw_them_cannot_be_proven(client, unseen, is_provable):
    fill(unseen, key=KEY, segment_bytes=1)
    Ledger(LEDGER, key=KEY).prune(datetime.now(UTC), archive=None)
    if is_provable:
        assert client.fetch().checkpoint.size == 4
    else:
        with pytest.raises(LedgerError, match="pruned since"):
            client.fetch()


def test_an_older_copy_that_was_put_back_is_named(client):
    shutil.copytree(LEDGER, "older")
    fill(1, key=KEY)
    client.fetch()
    shutil.copytree("older", LEDGER, dirs_exist_ok=True)
    with pytest.raises(LedgerError, match="has seen 3 entries of this ledger, which has 2"):
        client.fetch()


def test_a_bookmark_that_may_be_the_fault_is_dropped_after_a_refusal(client, monkeypatch):
    monkeypatch.setattr(client.party, "request", lambda *_: ThirdPartyReply(422, b""))
    with pytest.raises(LedgerError, match="another history"):
        client.fetch()
    assert not (client.shelf.folder / "frontier").exists()


@pytest.mark.parametrize(
    ("status", "reply", "words"),
    [
        (403, "", "doesn't take this ledger"),
        (409, "1\n", "keeps answering with another size"),
        (409, "soon\n", "gave no cosignature"),
        (422, "", "another history"),
        (500, "1\n", "gave no cosignature"),
        (500, "— w AAAAAAAAAAAA\n", "gave no cosignature"),
        (200, "\n— a AAAAAAAAAAAA\n— b AAAAAAAAAAAA\n", "gave no cosignature"),
    ],
)
def test_what_each_refusal_means(status, reply, words):
    fill(1, key=make_key())
    with web_server(lambda _: (status, {}, reply)) as server:
        client = WitnessClient(Path(LEDGER), server.url)
        with closing(client.party), pytest.raises(LedgerError, match=words):
            client.fetch()


def test_only_our_own_witness_has_a_list_and_no_other_note_is_one():
    with web_server(lambda _: (404, {}, "")) as server, pytest.raises(LedgerError, match="gave no list"):
        fetch_list(server.url)
    with pytest.raises(InputError, match="isn't a witness's list"):
        WitnessList.parse(str(Note("another header\n2026\n").signed(SigningKey.generate("w"))))
