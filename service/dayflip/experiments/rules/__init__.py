"""The rules of the loop. Each reads a `Store` and returns a `Change`, and knows no database.

The server applies that change in a transaction, and `LocalExperiment` applies it in memory.
"""
