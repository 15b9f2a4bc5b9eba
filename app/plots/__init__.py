"""The pictures of one run or one graph."""
