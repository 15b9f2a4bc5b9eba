"""Tells apart two copies of the code that actors run, even under one version number."""

import hashlib
from pathlib import Path

from fedftrl.base import VERSION


def release() -> str:
    root, digest = Path(__file__).parent.parent, hashlib.sha256()
    for folder in "agents", "base", "environments", "simulation", "topology":
        for path in sorted((root / folder).rglob("*.py")):
            digest.update(path.read_text(encoding="utf-8").encode())
    return f"{VERSION}+{digest.hexdigest()[:8]}"
