"""Pairwise masks (Bonawitz et al. 2017), and the handshake in which neighbours agree on keys.

In wave j the lower-numbered end of an edge adds PRF(key, j) to its share, and the other end
subtracts it. Masks cancel in the total, and nowhere before it.

A mask must never cover two values, and rounds that are replayed may not come out the same. So keys
are new whenever the links open: at the start, and after a recovery or a resume. That leaves the
wave that a checkpoint cut in two, where one end of an edge has used its mask and the other *owes*
it. If the replay is exact, that end pays with the old key. With deadlines it is not, and that end
sends nothing of its own and makes the wave void.
"""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedftrl.agents.channels import Channel
from fedftrl.agents.privacy.keystream import KEY_BYTES, words
from fedftrl.agents.wire.codec import Codec
from fedftrl.agents.wire.parts import NOTHING, Batch, Part, Routes
from fedftrl.base.arrays import Bools, Ints
from fedftrl.base.errors import RunError
from fedftrl.base.links import Links
from fedftrl.base.packing import Memory

_WORDS_AT_ONCE = 512
"""Setting up the cipher costs as much as some thousand words, so one call serves many waves."""


class Handshake:
    """One message on each keyed link: a public key, and the last wave masked on each channel."""

    def __init__(self, links: Links, channels: list[Channel], exact_replay: bool) -> None:
        self._links = links
        masked = np.array([cover.keyed for cover in links.covers])
        self.keyed = np.flatnonzero(masked.any(axis=0))
        """(n,) the links that have a key."""
        self._masked, self._firsts = masked[:, self.keyed], [tree.first for tree in links.trees]
        self.keys = np.zeros((len(self.keyed), KEY_BYTES), dtype=np.uint8)
        self.rows = links.rows[self.keyed]
        self._signs = np.sign(links.neighbours - links.owners)[self.keyed]
        self.masks = {
            channel: Masks(self, number, channel.value.shape, exact_replay)
            for number, channel in enumerate(channels)
        }
        said = np.zeros((len(links.agents), KEY_BYTES + 4 * len(channels)), dtype=np.uint8)
        self._part = Part(said, np.where(masked.any(axis=0), links.rows, NOTHING))
        self.codec = Codec(links.owners, links.neighbours, [self._part], None, None)
        self.due = True

    def signs(self, key: int, waves: Ints) -> Ints:
        """±1, or 0 in the waves of a tree that leaves out either end of the key's link."""
        trees = np.searchsorted(self._firsts, waves, side="right") - 1
        signs: Ints = np.where(self._masked[trees, key], self._signs[key], 0)
        return signs

    def greet(self, routes: Routes) -> list[memoryview]:
        """The messages of each route. The secrets come from the operating system."""
        part = self._part
        self._secrets = [X25519PrivateKey.generate() for _ in part.said]
        for said, secret in zip(part.said, self._secrets, strict=True):
            said[:KEY_BYTES] = np.frombuffer(secret.public_key().public_bytes_raw(), np.uint8)
        for number, masks in enumerate(self.masks.values()):
            part.said[:, KEY_BYTES:].view("<u4")[:, number] = masks.last
        part.sent_in.fill(0)
        return self.codec.encode(1, np.ones(len(self._links), dtype=bool), routes)

    def agree(self, greetings: list[Batch]) -> None:
        part, links = self._part, self._links
        for batch in greetings:
            self.codec.decode(1, batch)
        for link in self.keyed[~part.fresh[self.keyed]]:
            raise RunError(
                f"agent {links.owners[link]} got no public key from agent {links.neighbours[link]}"
            )
        heard = part.heard[self.keyed]
        for number, masks in enumerate(self.masks.values()):
            masks.retire_keys(heard[:, KEY_BYTES:].view("<u4")[:, number].astype(np.int64))
        for key, row, theirs in zip(self.keys, self.rows, heard[:, :KEY_BYTES], strict=True):
            both = sorted([part.said[row, :KEY_BYTES].tobytes(), theirs.tobytes()])
            shared = self._secrets[row].exchange(X25519PublicKey.from_public_bytes(bytes(theirs)))
            derived = HKDF(SHA256(), KEY_BYTES, None, b"".join([b"fedftrl masks", *both]))
            key[:] = np.frombuffer(derived.derive(shared), np.uint8)
        self._secrets, self.due = [], False

    def memory(self) -> Memory:
        masks = {str(number): own.memory() for number, own in enumerate(self.masks.values())}
        return {"keys": self.keys, "masks": masks, "traffic": self.codec.memory()}


class Masks:
    """Those of one channel."""

    def __init__(
        self, handshake: Handshake, label: int, shape: tuple[int, ...], exact_replay: bool
    ) -> None:
        rows, width = shape
        self._handshake, self._label, self._exact_replay = handshake, label, exact_replay
        self._shape = max(1, _WORDS_AT_ONCE // width), width
        self.last = np.zeros(rows, dtype=np.int64)
        """The last wave that each row has masked."""
        self._first = np.ones(len(handshake.keys), dtype=np.int64)
        """The first wave that each key serves."""
        self._owed = np.zeros((rows, width), dtype=np.int64)
        self._void = np.zeros(rows, dtype=bool)
        self._ready: tuple[int, Ints] | None = None
        """A run of waves, by its number, and each row's masks for it, summed."""

    def cover(self, wave: int, rows: Ints, shares: Ints) -> tuple[Ints, Bools]:
        """The masked shares, and which of these rows make the wave void."""
        run, place = divmod(wave, self._shape[0])
        if self._ready is None or self._ready[0] != run:
            self._ready = run, self._summed(run)
        answer = shares + self._ready[1][rows, place] + self._owed[rows], self._void[rows]
        self.last[rows], self._owed[rows], self._void[rows] = wave, 0, False
        return answer

    def skip_to(self, wave: int) -> None:
        """A new tree starts with this wave. Nothing is owed to one that was stopped."""
        self.last[:], self._owed[:], self._void[:] = wave - 1, 0, False

    def of_key(self, key: int, run: int) -> Ints:
        """(waves, width) what the key's owner adds in the waves of a run."""
        waves, width = self._shape
        secret = self._handshake.keys[key].tobytes()
        masks = words(secret, self._label, run, waves * width).reshape(waves, width)
        signed: Ints = masks * self._handshake.signs(key, run * waves + np.arange(waves))[:, None]
        signed[: max(0, self._first[key] - run * waves)] = 0
        return signed

    def _summed(self, run: int) -> Ints:
        summed = np.zeros((len(self.last), *self._shape), dtype=np.int64)
        for key, row in enumerate(self._handshake.rows.tolist()):
            summed[row] += self.of_key(key, run)
        return summed

    def retire_keys(self, theirs: Ints) -> None:
        """`theirs` is the last wave that the far end of each keyed link has masked."""
        rows = self._handshake.rows
        for key in np.flatnonzero(theirs > self.last[rows]).tolist():
            run, place = divmod(int(theirs[key]), self._shape[0])
            self._owed[rows[key]] += self.of_key(key, run)[place]
            self._void[rows[key]] = not self._exact_replay
        self._first[:] = np.maximum(theirs, self.last[rows]) + 1
        self._ready = None

    def memory(self) -> Memory:
        return {"last": self.last, "first": self._first, "owed": self._owed, "void": self._void}
