"""The two ways in which records travel apart from their channel."""
