"""An experiment kept up to date from a warehouse."""
