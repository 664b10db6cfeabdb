"""A cluster's key. Whoever holds it is a member, and no one else gets past the handshake."""

import contextlib
import datetime
import ssl
from pathlib import Path

from blockstore.disk import Disk


def create_key(path: Path) -> None:
    """One file, for its owner alone: a private key, and the certificate that it signed itself."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "minimr")])
    year = datetime.timedelta(days=365)  # hosts' clocks may be far out
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - year,
        not_valid_after=now + 100 * year,
    ).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    Disk().write(path, private + certificate.public_bytes(pem))


def context(key: Path, is_server: bool) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = ssl.TLSVersion.TLSv1_3
    made.check_hostname, made.verify_mode = False, ssl.CERT_REQUIRED
    made.load_cert_chain(key)
    made.load_verify_locations(key)
    if is_server:
        made.num_tickets = 0  # so that a connection at rest has nothing to read
    return made


def forget_errors() -> None:
    """Call this when a connection has failed, or its error may fail the thread's next one too.

    CPython can leave the error in OpenSSL's queue (cpython#148594), but a bad cipher empties that.
    """
    with contextlib.suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
