"""How an experiment is laid out in time, and how its arms are drawn."""
