"""The `minimr` command: the only code that prints or exits."""
