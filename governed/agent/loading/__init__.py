"""From an agent file to an agent."""
