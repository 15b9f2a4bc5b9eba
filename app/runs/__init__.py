"""One run: making it, its result, and its folder."""
