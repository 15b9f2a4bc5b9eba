"""Draws that follow from a secret: ChaCha20's keystream, and discrete Laplace noise."""

import hashlib
import itertools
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


def laplace(secret: bytes, label: bytes, rate: float) -> int:
    """P(n) ∝ e^(−rate·|n|), by the method of Canonne, Kamath and Steinke (2020).

    It works in whole numbers, so that no rounding cuts the tails or bends the guarantee.
    """
    draws, seeded = itertools.count(), hashlib.shake_256(secret + label)

    def below(limit: int) -> int:
        bits = (limit - 1).bit_length()
        while True:
            draw = next(draws)
            if limit == 1:  # it uses up a draw, but needs no hash
                return 0
            stream = seeded.copy()
            stream.update(draw.to_bytes(8))
            if (number := int.from_bytes(stream.digest(bits // 8 + 1)) % (1 << bits)) < limit:
                return number

    def survives(numerator: int, denominator: int) -> bool:
        """True with the chance e^(−fraction), for a fraction of at most 1."""
        k = 1
        while below(denominator * k) < numerator:
            k += 1
        return k % 2 == 1

    numerator, denominator = rate.as_integer_ratio()
    while True:
        if survives(part := below(denominator), denominator):
            wholes = next(n for n in itertools.count() if not survives(1, 1))
            size, negative = (part + denominator * wholes) // numerator, below(2)
            if size or not negative:
                return -size if negative else size
