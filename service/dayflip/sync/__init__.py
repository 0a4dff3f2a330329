"""Steps sent to a server from where the rows are: a large file, or a warehouse."""
