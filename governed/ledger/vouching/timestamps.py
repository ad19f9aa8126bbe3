"""RFC 3161 timestamps: an authority's word that a checkpoint existed by some time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path

from cryptography import x509

from governed.errors import InputError, LedgerError, missing_extra
from governed.formats.text import read_text
from governed.ledger.checkpoints import Checkpoint, PathName
from governed.ledger.vouching.requesting import ThirdParty
from governed.ledger.vouching.vouchers import Voucher, VoucherShelf

try:
    import rfc3161_client as rfc3161
    from asn1crypto import tsp
except ImportError as error:
    raise missing_extra("timestamps", "Timestamping") from error

_INTERVAL_SECONDS = 60.0  # public authorities ask for few requests


class AuthorityClient:
    interval = _INTERVAL_SECONDS

    def __init__(self, folder: Path, url: str) -> None:
        self.party = ThirdParty("timestamp authority", url)
        self.shelf = VoucherShelf(folder, "authority", self.party.address)
        self._folder = folder

    def fetch(self) -> Voucher:
        """For the ledger's latest checkpoint. Raises `LedgerError`."""
        checkpoint = Checkpoint.load(self._folder / "checkpoint")
        return Voucher(checkpoint, stamp(self.party, str(checkpoint.note).encode()))


def stamp(authority: ThirdParty, data: bytes) -> bytes:
    """The reply, as `openssl ts -verify -in` takes it. Whose signature it bears is for the auditor to check."""
    request = rfc3161.TimestampRequestBuilder().data(data).hash_algorithm(rfc3161.HashAlgorithm.SHA256).build()
    reply = authority.request("", request.as_bytes(), "application/timestamp-query")
    if reply.status != HTTPStatus.OK:
        raise LedgerError(f"{authority.name} gave no timestamp: {reply}")
    try:
        response = _decoded(reply.body)
        if response.status != rfc3161.PKIStatus.GRANTED:
            raise LedgerError(f"{authority.name} refused, with the status {response.status}")
        stamped = response.tst_info.message_imprint.message, response.tst_info.nonce
    except ValueError:
        raise LedgerError(f"the reply of {authority.name} isn't a timestamp") from None
    if stamped != (sha256(data).digest(), request.nonce):
        raise LedgerError(f"{authority.name} answered another request")
    return reply.body


class AuthorityRoots:
    """The certificates that an auditor trusts to vouch for time."""

    def __init__(self, files: Sequence[PathName]) -> None:
        self._verifier = rfc3161.VerifierBuilder(roots=[root for file in files for root in _certificates(file)]).build()

    def stamped(self, token: bytes, data: bytes) -> tuple[str, float] | None:
        """The authority's name and the time, or None if it is no authority of these roots.

        Raises `InputError` for a token that is damaged, or for other data.
        """
        try:
            response = _decoded(token)
            is_for_this = response.tst_info.message_imprint.message == sha256(data).digest()
        except ValueError:
            raise InputError("the timestamp is damaged") from None
        if not is_for_this:
            raise InputError("the timestamp is for another checkpoint")
        try:
            self._verifier.verify_message(response, data)
        except (rfc3161.VerificationError, ValueError):
            return None
        return _signer_name(response), response.tst_info.gen_time.timestamp()


def _decoded(reply: bytes) -> rfc3161.TimeStampResponse:
    """Raises `ValueError`.

    Authorities list their certificates from the leaf up, and the library reads them only in DER's order. No signature
    covers that order, so they are sorted here.
    """
    with suppress(ValueError, LookupError, TypeError):  # a refusal has none, and damage is for the library to report
        signed = tsp.TimeStampResp.load(reply)["time_stamp_token"]["content"]
        certificates = [each.dump() for each in signed["certificates"]]
        reply = reply.replace(b"".join(certificates), b"".join(sorted(certificates)))
    return rfc3161.decode_timestamp_response(reply)


def _signer_name(response: rfc3161.TimeStampResponse) -> str:
    (signer,) = response.signed_data.signer_infos
    certificates = map(x509.load_der_x509_certificate, response.signed_data.certificates)
    wanted = signer.issuer, signer.serial_number
    return next(each for each in certificates if (each.issuer, each.serial_number) == wanted).subject.rfc4514_string()


def _certificates(file: PathName) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_text(file).encode())
    except (InputError, ValueError):
        cause = "this isn't a PEM certificate" if os.path.exists(file) else "there is no such file"
        raise InputError(f"{os.fspath(file)}: {cause}", "`openssl x509 -inform der` converts a binary one.") from None
