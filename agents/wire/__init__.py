"""Messages and frames as bytes. docs/wire-format.md describes them."""
