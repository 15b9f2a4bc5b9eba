"""What carries encoded messages from one block of agents to another."""
