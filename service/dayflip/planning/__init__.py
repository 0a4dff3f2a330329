"""How long a test should run, from replays of a market's own history."""
