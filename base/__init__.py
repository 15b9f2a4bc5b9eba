"""What every other folder needs: keyed draws, the user-facing errors, the table reader."""

VERSION = __version__ = "0.1.0"
