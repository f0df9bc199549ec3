"""The Ed25519 key that signs checkpoints and packs. It is in the data folder, not the database."""

import hashlib
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from django.conf import settings

from guardrails_site.errors import Refused
from guardrails_site.storage import datadir
from guardrails_site.storage.keys import key_named


def public_key_file() -> Path:
    return Path(settings.DATA_DIR, "audit_key.pub")


def ensure_key() -> None:
    if not public_key_file().exists():
        public = _stored_key().public_key()
        pem = public.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        datadir.write_private(public_key_file(), pem.decode())


def private_key() -> Ed25519PrivateKey:
    ensure_key()
    key = _stored_key()
    if key.public_key() != public_key():
        raise Refused(
            "audit_key is not the key that audit_key.pub belongs to, so nothing can be signed. "
            "Restore both files to the data folder."
        )
    return key


def public_key(path: Path | None = None) -> Ed25519PublicKey:
    path = path or public_key_file()
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except OSError as error:
        raise Refused(f"Cannot read the public key {path}: {error.strerror}.") from error
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Refused(f"{path} is not an Ed25519 public key in PEM form.")
    return key


def key_id(key: Ed25519PublicKey) -> str:
    """Short enough to read out to an auditor, and too long to find another key for."""
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def is_signed(key: Ed25519PublicKey, message: bytes, signature: bytes) -> bool:
    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True


def _stored_key() -> Ed25519PrivateKey:
    secret = key_named("audit_key")
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(secret.encode()).digest())
