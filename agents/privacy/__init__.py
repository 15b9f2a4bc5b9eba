"""What hides an agent's losses from the others."""
