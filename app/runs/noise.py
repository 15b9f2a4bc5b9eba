"""Says when privacy noise is drawn more than once for the same losses."""

import json
from typing import Any

SPENT_AGAIN = "which spends ε again against anyone who sees the messages of both"


def noised_losses(spec: dict[str, Any]) -> str | None:
    """A key that is equal for private runs on the same losses. None for a run without noise."""
    if not isinstance(privacy := spec.get("privacy"), dict) or privacy.get("epsilon") is None:
        return None
    environment = spec.get("environment")
    if isinstance(environment, dict) and "path" in environment:  # data, whatever the seed
        return str(environment["path"])
    return json.dumps([environment, spec.get("seed")], sort_keys=True, default=str)
