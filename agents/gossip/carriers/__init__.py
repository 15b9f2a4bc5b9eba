"""The message form of each channel, under each scheme of mixing."""
