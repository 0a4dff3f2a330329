"""The HTTP interface. `app` puts it together; `routing` has what a module of routes needs."""
