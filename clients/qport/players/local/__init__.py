"""Acting locally: a game chooses from a copy of the policy, and teaches in the background."""
