"""TLS 1.3 between the ranks of one generation, and nobody else.

Each derives the same key pair from the generation's secret, and trusts that certificate alone.
"""

import datetime
import secrets
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_PEM = serialization.Encoding.PEM


def contexts(secret: str, generation: str) -> tuple[ssl.SSLContext, ssl.SSLContext]:
    """For accepting, and for dialling."""
    if not secret:
        raise ValueError("the ranks have no secret to know each other by")
    derivation = HKDF(hashes.SHA256(), 32, salt=None, info=f"exo ranks {generation}".encode())
    key = Ed25519PrivateKey.from_private_bytes(derivation.derive(secret.encode()))
    certificate = _certificate(key).public_bytes(_PEM)

    # OpenSSL takes a key only from a file, so the file's password stays in memory.
    password = secrets.token_hex().encode()
    encryption = serialization.BestAvailableEncryption(password)
    server, client = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption))
        file.write(certificate)
        file.flush()
        for context in (server, client):
            context.minimum_version = ssl.TLSVersion.TLSv1_3
            context.check_hostname = False
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=certificate.decode())
            context.load_cert_chain(file.name, password=password)
    server.num_tickets = 0  # A connection that only sends would never read them.
    return server, client


def _certificate(key: Ed25519PrivateKey) -> x509.Certificate:
    """The same bytes on every rank. It never expires, so clocks do not matter."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "exo rank")])
    since, until = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 12, 31)
    return x509.CertificateBuilder(name, name, key.public_key(), 1, since, until).sign(key, None)
