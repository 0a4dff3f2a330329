"""Files, frames and warehouse tables, turned into steps."""
