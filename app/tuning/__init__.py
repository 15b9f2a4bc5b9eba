"""Searches for the constants with which an algorithm has the least regret."""
