"""The three ways in which records travel."""
