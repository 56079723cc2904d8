"""All of the client's logic, with no I/O, threads or clock of its own. Its caller holds one lock around it."""
