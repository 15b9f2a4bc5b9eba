"""Secrets in files of their own: a site's CURVE key, and the token of its HTTP service."""

import stat
from pathlib import Path

import zmq
from zmq.utils import z85

from fedftrl.base.contents import read_text
from fedftrl.base.errors import InputError
from fedftrl.base.files import write_whole
from fedftrl.base.system import WINDOWS

_KEY_BYTES = 32
_SHORTEST_TOKEN = 16
_SECRET_MARK = "secret-"
"""So that a secret is never taken for a public key, or a public key for a secret."""


def read_secret(path: Path) -> str:
    text = read_text(path, 1_000_000).strip()
    if path.stat().st_mode & stat.S_IRWXO and not WINDOWS:
        raise InputError(
            f"{path}: every user of this machine can reach it; run chmod 600 on it, or mount its "
            "Secret with defaultMode: 0440 and an fsGroup"
        )
    return text


def read_token(path: Path) -> str:
    token = read_secret(path)
    if len(token) < _SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token):
        raise InputError(
            f"{path}: a token is at least {_SHORTEST_TOKEN} ASCII characters, without spaces; "
            "`openssl rand -hex 32` prints one"
        )
    return token


def new_key() -> bytes:
    secret: bytes = z85.decode(zmq.curve_keypair()[1])
    return secret


def write_key(path: Path, secret: bytes) -> None:
    write_whole(path, f"{_SECRET_MARK}{secret.hex()}\n".encode(), mode=0o600)


def read_key(path: Path) -> bytes:
    text = read_secret(path)
    key = _key(text.removeprefix(_SECRET_MARK)) if text.startswith(_SECRET_MARK) else None
    if key is None:
        raise InputError(f"{path}: this is not a secret key; `fedftrl key FILE` makes one")
    return key


def public_half(secret: bytes) -> bytes:
    public: bytes = z85.decode(zmq.curve_public(z85.encode(secret)))
    return public


def public_key(place: str, text: str) -> bytes:
    if text.strip().startswith(_SECRET_MARK):
        raise InputError(
            f"{place}: this is a secret key, which must stay at its site; "
            "`fedftrl key FILE` there prints the public one"
        )
    key = _key(text)
    if key is None:
        raise InputError(f"{place}: a public key is the 64 hex digits that `fedftrl key` prints")
    return key


def _key(text: str) -> bytes | None:
    try:
        key = bytes.fromhex(text)
    except ValueError:
        return None
    return key if len(key) == _KEY_BYTES else None
