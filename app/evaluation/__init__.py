"""What other policies would have earned, from a record of decisions."""
