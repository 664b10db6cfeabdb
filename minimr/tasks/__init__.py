"""One task: its description, and the one function that runs it on every runner."""
