"""The token and certificates that let other machines in. They are kept in the data folder.

access/authority-key.pem    signs the server's certificate, and never leaves this machine
access/invite/              all that a client needs: ca.pem, token, and scripts that load them
"""

import ipaddress
import re
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID

from qport_server.storage.disk import whole_file
from qport_server.storage.errors import FolderError

_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
_LIFETIME = timedelta(days=20 * 365)
_SCRIPTS = {
    "env.sh": """\
# Points this shell's qport clients at the server. In bash or zsh: source invite/env.sh
qport_invite="$(CDPATH= cd -- "$(dirname -- "${{BASH_SOURCE[0]:-$0}}")" && pwd)"
export QPORT_SERVER='{address}'
export QPORT_CA="$qport_invite/ca.pem"
export QPORT_TOKEN="$(cat "$qport_invite/token")"
unset qport_invite
""",
    "env.ps1": """\
# Points this shell's qport clients at the server. In PowerShell: ./invite/env.ps1
$env:QPORT_SERVER = '{address}'
$env:QPORT_CA = Join-Path $PSScriptRoot 'ca.pem'
$env:QPORT_TOKEN = Get-Content (Join-Path $PSScriptRoot 'token')
""",
}


class Access:
    """`hosts` are the names and IP addresses by which clients reach this machine."""

    def __init__(self, data: Path, hosts: Sequence[str]) -> None:
        folder = data / "access"
        self.invite, self._host = folder / "invite", hosts[0]
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            self.invite.mkdir(mode=0o700, exist_ok=True)
            self.token = _kept(self.invite / "token", _new_token).strip().decode()
            if not re.fullmatch(r"[!-~]{20,1000}", self.token):
                raise ValueError("the token is not 20 to 1,000 ASCII letters, digits and signs")
            key = load_pem_private_key(_kept(folder / "authority-key.pem", _new_key), None)
            if not isinstance(key, _Key):
                raise ValueError("the authority's key is not one that qport made")
            pem = _kept(self.invite / "ca.pem", lambda: _authority(key))
            authority = x509.load_pem_x509_certificate(pem)
            if authority.public_key() != key.public_key():
                raise ValueError("ca.pem does not belong to the authority's key")
        except (OSError, ValueError, TypeError) as error:
            raise FolderError(
                f"The access files in {folder} cannot be used: {error}. Restore them, or delete "
                "that folder to get new ones, and hand out the new invite."
            ) from None
        _check_dates(authority, folder)
        # Issued at every start, so that the hosts can change while old invites stay good.
        names = [*hosts, "localhost", "127.0.0.1", "::1"]
        self.key_and_certificate = _issue(names, authority, key)

    def write_scripts(self, port: int) -> None:
        address = f"[{self._host}]:{port}" if ":" in self._host else f"{self._host}:{port}"
        for name, script in _SCRIPTS.items():
            _kept_as(self.invite / name, script.format(address=address).encode())


def _check_dates(authority: x509.Certificate, folder: Path) -> None:
    first, last = authority.not_valid_before_utc, authority.not_valid_after_utc
    if not first <= (now := datetime.now(UTC)) <= last:
        fault = f"expired on {last:%Y-%m-%d}" if now > last else f"is good from {first:%Y-%m-%d}"
        raise FolderError(
            f"The authority's certificate in {folder} {fault}, and this machine's clock says "
            f"{now:%Y-%m-%d}, so no client would accept it. Set the clock, or delete that folder "
            "to get a new certificate, and hand out the new invite."
        )


def _kept(path: Path, make: Callable[[], bytes]) -> bytes:
    if not path.exists():
        _kept_as(path, make())
    return path.read_bytes()


def _kept_as(path: Path, content: bytes) -> None:
    if path.exists() and path.read_bytes() == content:
        return  # A restart must work on a full disk.
    with whole_file(path) as draft:
        draft.write_bytes(content)


def _new_token() -> bytes:
    return secrets.token_hex(32).encode()


def _new_key() -> bytes:
    # Mono, and so Unity, cannot check an authority's signature on an elliptic curve.
    return _pem(rsa.generate_private_key(public_exponent=65537, key_size=3072))


def _pem(key: _Key) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _authority(key: _Key) -> bytes:
    name = _name(f"qport authority {secrets.token_hex(4)}")
    return (
        _certificate(name, name, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )


def _issue(
    hosts: Sequence[str], authority: x509.Certificate, authority_key: _Key
) -> tuple[bytes, bytes]:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _certificate(_name("qport server"), authority.subject, key)
        .add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
        .sign(authority_key, hashes.SHA256())
    )
    return _pem(key), certificate.public_bytes(Encoding.PEM)


def _certificate(subject: x509.Name, issuer: x509.Name, key: _Key) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=2),  # Another machine's clock may be behind.
        not_valid_after=now + _LIFETIME,
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
