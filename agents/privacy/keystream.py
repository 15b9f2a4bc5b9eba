"""The pseudorandom function behind masks and shared noise: ChaCha20's keystream."""

import struct

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20

from fedftrl.base.arrays import Ints

KEY_BYTES = 32


def words(key: bytes, label: int, number: int, count: int) -> Ints:
    """Uniform 64-bit integers, independent for each key, label and number."""
    nonce = struct.pack("<QII", 0, label, number)  # the block counter comes first
    stream = Cipher(ChaCha20(key, nonce), None).encryptor()
    return np.frombuffer(stream.update(bytes(8 * count)), "<i8")
