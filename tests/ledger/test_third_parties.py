"""Keys, replies and memories of witnesses and authorities that aren't as they should be."""

import sqlite3
import time
from base64 import b64encode
from contextlib import closing, suppress
from pathlib import Path

import pytest

from governed import Ledger, limits
from governed.errors import InputError, LedgerError, StateError
from governed.formats.notes import Note, SigningKey
from governed.ledger.anchors import Anchors
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.vouching import requesting, vouched
from governed.ledger.vouching.cosignatures import WitnessKey, cosignature
from governed.ledger.vouching.cosigning import Cosigner, origin_hash
from governed.ledger.vouching.probing import probe_authority, probe_witness
from governed.ledger.vouching.requesting import ThirdParty
from governed.ledger.vouching.timestamps import AuthorityRoots, stamp
from tests.kit import LEDGER, not_on_windows, web_server, write
from tests.ledger.kit import KEY, PUBLIC, fill, make_key
from tests.ledger.test_witnessing import request, tree
from tests.ledger.vouchers import WITNESS_KEY, authority, cosigner, openssl, witness

SIGNER = SigningKey.generate("witness")
TYPED = str(WitnessKey(SIGNER.verifier))
needs_openssl = not_on_windows("the authority is `openssl ts`, reading /dev/stdin")


def test_a_witnesss_key_is_read_in_either_form():
    assert WitnessKey.parse(f" {TYPED}\n") == WitnessKey.parse(str(SIGNER.verifier)) == WitnessKey(SIGNER.verifier)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TYPED.replace("witness", "another"), "doesn't match its id"),
        (str(WitnessKey(type(SIGNER.verifier)("short", bytes(31)))), "doesn't match its id"),
        (f"w+00000000+{b64encode(bytes([6]) + bytes(40)).decode()}", "ML-DSA"),
    ],
    ids=["renamed", "short", "another kind"],
)
def test_one_that_is_not_whole_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        WitnessKey.parse(text)


def cosigned(*times):
    note = Note("log\n")
    return WitnessKey(SIGNER.verifier).cosigned_at(
        Note(note.text, tuple(cosignature(note, SIGNER, it) for it in times))
    )


def test_a_cosignature_counts_from_its_earliest_time_which_is_a_real_one():
    last_second = 253_402_300_799
    assert (cosigned(last_second, 1), cosigned()) == (1, None)
    for seconds in (0, last_second + 1):
        with pytest.raises(InputError, match="doesn't match"):
            cosigned(seconds)
    name, line = cosignature(Note("log\n"), SIGNER, 1)
    with pytest.raises(InputError, match="doesn't match"):
        WitnessKey(SIGNER.verifier).cosigned_at(Note("log\n", ((name, line[:4] + b"\1" + line[5:]),)))


def test_an_operators_key_is_no_witness():
    keys = [make_key("other") + ".pub", make_key() + ".pub"]
    with pytest.raises(InputError, match="both as a ledger's and as a witness's"):
        Anchors.load(keys, witness_keys=PUBLIC)
    with pytest.raises(InputError, match="own key is enrolled"):
        cosigner("other", "witness.key")


def test_a_list_counts_only_if_a_given_witness_signed_it():
    with cosigner() as ours:
        write({"seen": str(ours.seen().note)})
    with pytest.raises(InputError, match="no given witness signed"):
        Anchors.load(witness_keys=make_key("stranger") + ".pub", witnessed="seen")


def test_testimony_comes_from_kept_checkpoints_and_lists_about_this_ledger_alone():
    with cosigner() as ours:
        for body in (request(0, 2), request(0, 7, origin="other")):
            ours.add_checkpoint(body)
        write({name: ours.latest(origin_hash(name)) for name in ("log", "other")})
        for body in (request(2, 5), request(5, 9, "b")):
            ours.add_checkpoint(body)
        write({"seen": str(ours.seen().note)})
    anchors = Anchors.load(checkpoints=["log", "other"], witness_keys=WITNESS_KEY, witnessed="seen")
    with witness() as server:
        fill(3, key=KEY, witnesses=server.url)
    said = vouched.Testimonies.gather("log", [Path(LEDGER)], anchors)
    assert ([each.size for each in said.given], [each.size for each in said.refused]) == ([2, 4, 5], [9])


def statuses(*bodies):
    with cosigner("other", KEY) as ours:
        return [ours.add_checkpoint(body).status for body in bodies], ours.seen().ledgers


def test_the_witness_goes_on_from_an_empty_tree_and_from_one_entry_and_takes_no_needless_proof():
    make_key()
    bodies = request(0, 0), request(0, 1), request(1, 2, "b"), request(1, 2), request(2, 2, proof=[bytes(32)])
    assert statuses(*bodies)[0] == [200, 200, 422, 200, 422]


def test_the_witness_keeps_a_second_history_that_comes_with_a_wrong_old_size_and_no_honest_request():
    _, [seen] = statuses(request(0, 5), request(0, 5), request(0, 9), request(0, 5, "b"))
    assert [Checkpoint.parse(each).root for each in seen.refused] == [tree(0, 5, "b").root()]
    assert statuses(request(3, 5, origin="new"))[0] == [409]


def test_a_false_signature_in_an_enrolled_keys_name_is_forbidden_for_a_new_ledger_too():
    assert statuses(request(0, 9).replace(b"\nlog\n9\n", b"\nlog\n10\n"))[0] == [403]


@pytest.mark.parametrize(("size", "status"), [(2**63 - 1, 200), (2**63, 400)])
def test_a_size_must_fit_in_63_bits(size, status):
    note = Note(f"log\n{size}\n{b64encode(bytes(32)).decode()}\n").signed(SigningKey.load(make_key()))
    assert statuses(f"old 0\n\n{note}".encode())[0] == [status]


def test_the_witnesss_time_never_goes_back(monkeypatch):
    _, [before] = statuses(request(0, 5))
    monkeypatch.setattr(time, "time", lambda: 1_000)
    assert statuses(request(5, 9))[1][0].last_seen == before.last_seen


def test_a_witness_makes_its_folder_and_knows_its_key():
    with closing(Cosigner(Path("a/b"), SIGNER, [])) as ours:
        assert (str(ours.key), ours.seen().ledgers) == (TYPED, [])


def test_a_memory_that_is_damaged_or_newer_is_refused():
    write({"damaged/witness.sqlite": "no database " * 99})
    with pytest.raises(StateError, match="can't be used"):
        Cosigner(Path("damaged"), SIGNER, [])
    Path("newer").mkdir()
    with closing(sqlite3.connect("newer/witness.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="a newer release"):
        Cosigner(Path("newer"), SIGNER, [])


@pytest.mark.parametrize("url", ["ftp://host", "http://", "http://host:0", "http://host:port"])
def test_a_url_that_cannot_be_asked_is_refused_at_once(url):
    with pytest.raises(InputError, match="URL isn't one"):
        Ledger(LEDGER, key=make_key(), witnesses=[url])


def test_a_request_goes_beneath_the_urls_path_and_its_reply_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "WITNESS_BYTES", 2)
    with (
        web_server(lambda it: (200, {}, it.body or "ok")) as server,
        closing(ThirdParty("witness", f"{server.url}/w/?key=k")) as party,
    ):
        assert (party.request("/a").body, party.request("", b"no").body) == (b"ok", b"no")
        with pytest.raises(LedgerError, match="WITNESS_BYTES"):
            party.request("", b"yes")
        monkeypatch.setattr(requesting, "_TIMEOUT_SECONDS", -1)
        with pytest.raises(LedgerError, match="took over"):
            party.request("")
    assert [(it.command, it.path) for it in server.requests[:2]] == [("GET", "/w/a?key=k"), ("POST", "/w/?key=k")]


def test_a_party_that_is_not_there_is_named():
    with web_server(None) as server:
        ThirdParty("witness", server.url).close()
    with closing(ThirdParty("witness", server.url)) as party, pytest.raises(LedgerError, match="can't be reached"):
        party.request("")


@pytest.mark.parametrize(("status", "words"), [(403, "doesn't take this ledger"), (200, "as no witness would")])
def test_a_probe_names_what_is_wrong(status, words):
    with web_server(lambda _: (status, {}, "")) as server:
        for origin in ("log", None):
            with pytest.raises(LedgerError, match=words):
                probe_witness(server.url, SIGNER, origin)
        with pytest.raises(LedgerError, match="timestamp"):
            probe_authority(server.url)
    assert [it.body.split()[2].partition(b"/")[0] for it in server.requests[:2]] == [b"log", b"governed-doctor"]


@needs_openssl
def test_only_a_timestamp_for_this_very_request_is_taken():
    with authority() as server, closing(ThirdParty("authority", server.url)) as party:
        earlier = stamp(party, b"data")
        refusal = party.request("", openssl("ts -query -sha512 -data /dev/stdin", input=b"data")).body
    for status, reply, words in (
        (200, earlier, "another request"),
        (200, refusal, "refused"),
        (500, earlier, "gave no"),
    ):
        with (
            web_server(lambda _, status=status, reply=reply: (status, {}, reply)) as server,
            closing(ThirdParty("authority", server.url)) as party,
            pytest.raises(LedgerError, match=words),
        ):
            stamp(party, b"data")
    with pytest.raises(InputError, match="is damaged"):
        AuthorityRoots(["tsa/root.pem"]).stamped(earlier[:-9], b"data")


@pytest.mark.parametrize(("file", "words"), [("nowhere", "no such file"), (PUBLIC, "isn't a PEM certificate")])
def test_a_root_that_is_no_certificate_is_named(file, words):
    make_key()
    with pytest.raises(InputError, match=words):
        AuthorityRoots([file])


@needs_openssl
def test_an_authority_is_named_for_its_own_certificate():
    for name in "abcdefgh":  # since the library gives the certificates in no order
        with authority(name) as server, closing(ThirdParty("authority", server.url)) as party:
            said = AuthorityRoots([f"{name}/root.pem"]).stamped(stamp(party, b"data"), b"data")
        assert said == (f"CN={name}", pytest.approx(time.time(), abs=60))


@needs_openssl
def test_an_authority_under_another_root_gives_no_testimony():
    with authority() as server, authority("other"):
        fill(1, key=make_key(), timestamps=server.url)
    anchors = [Anchors.load(tsa_roots=f"{name}/root.pem") for name in ("tsa", "other")]
    assert [bool(vouched.Testimonies.gather("", [Path(LEDGER)], each).given) for each in anchors] == [True, False]


@needs_openssl
def test_a_timestamp_with_a_byte_changed_is_refused_or_says_the_same():
    with authority() as server, closing(ThirdParty("authority", server.url)) as party:
        token = stamp(party, b"data")
    roots = AuthorityRoots(["tsa/root.pem"])
    said = roots.stamped(token, b"data")
    for index in range(0, len(token), 13):
        with suppress(InputError):
            assert roots.stamped(token[:index] + bytes([token[index] ^ 1]) + token[index + 1 :], b"data") in (
                None,
                said,
            )
