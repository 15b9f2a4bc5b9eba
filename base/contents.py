"""Reads a user's file as bytes, text or an array, and recognises formats by their first bytes."""

import gzip
import io
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError
from fedftrl.base.system import shortage

MAX_FILE_BYTES = 250_000_000
NPY, PARQUET = b"\x93NUMPY", b"PAR1\x15"

_GZIP = b"\x1f\x8b"
_AS_CSV, _UNPACK = "save it as CSV", "unpack it, or use gzip"
# Binary formats by their first bytes, each with its name and advice for a user who gave it as text.
_NOT_TEXT = {
    NPY: ("a NumPy array", "give a text file here"),
    PARQUET: ("a Parquet table", "give a text file here"),
    b"PK\x03\x04": ("a zip archive", "unpack it"),
    b"\xd0\xcf\x11\xe0": ("an Excel workbook (.xls) or another Office file", _AS_CSV),
    b"BZh91AY": ("compressed with bzip2", _UNPACK),
    b"\xfd7zXZ": ("compressed with xz", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    b"\x89HDF": ("an HDF5 file", _AS_CSV),
    b"ARROW1\0": ("an Arrow (Feather) file", _AS_CSV),
    b"SQLite format": ("an SQLite database", _AS_CSV),
    b"MATLAB 5.0 MAT": ("a MATLAB file", _AS_CSV),
    b"%PDF-": ("a PDF document", _AS_CSV),
    b"\x80\x04": ("a Python pickle", _AS_CSV),
    b"\x80\x05": ("a Python pickle", _AS_CSV),
}
_ZIPS = {
    ".xlsx": ("an Excel workbook (.xlsx)", _AS_CSV),
    ".ods": ("an OpenDocument spreadsheet (.ods)", _AS_CSV),
    ".npz": ("an archive of NumPy arrays (.npz)", "save the one array as .npy"),
}


def stamp(path: Path) -> tuple[Path, int, int]:
    """The file's path, time of change and size, for use as the key of a cache."""
    try:
        status = path.stat()
    except OSError as error:
        raise unreadable(path, error) from None
    return path.resolve(), status.st_mtime_ns, status.st_size


def unreadable(path: Path | str, error: OSError) -> InputError:
    return InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file of at most `limit` bytes, both before and after it is unpacked from gzip."""
    size = stamp(path)[2]
    if size > limit:
        raise InputError(f"{path}: the file has {size / 1e6:.0f} MB; the limit is {limit / 1e6:g}")
    try:
        data = path.read_bytes()
        if data.startswith(_GZIP):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path}: this gzip file is damaged or cut short") from None
    except OSError as error:
        raise unreadable(path, error) from None
    if len(data) > limit:
        raise InputError(f"{path}: the file unpacks to more than the limit of {limit / 1e6:g} MB")
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return as_text(path, read_bytes(path, limit))


def as_text(path: Path, data: bytes) -> str:
    """UTF-8, with every line ending as a line feed."""
    for start, known in _NOT_TEXT.items():
        if data.startswith(start):
            what, advice = _ZIPS.get(path.suffix.lower(), known)
            raise InputError(f"{path}: this is {what}; {advice}")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None


def as_array(path: Path, data: bytes, axes: tuple[int, ...], meaning: str) -> Floats:
    """The numbers of a `.npy` file. `meaning` says what its axes must be."""
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError, TokenError, TypeError):
        raise InputError(f"{path}: this .npy file is damaged, or holds Python objects") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: the array holds {array.dtype}, and not real numbers")
    if array.ndim not in axes or not array.size:
        raise InputError(f"{path}: the array has shape {array.shape}; it must be {meaning}")
    refuse_unless_room(path, 16 * array.size)
    return np.asarray(array, dtype=np.float64, order="C")


def refuse_unless_room(path: Path, needed: float) -> None:
    """Call this before reading, since Polars ends the process when an allocation fails."""
    if lack := shortage(needed):
        raise InputError(f"{path}: reading this takes {lack}")
