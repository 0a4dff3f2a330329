"""Rows of orders, or of other events, turned into steps.

`query` totals them by ticks of a fixed length, wherever they are stored. `grid` places those few
totals on each market's clock, so no warehouse needs to know a zone's rules. The way in is
`dayflip.tables.sources`.
"""
