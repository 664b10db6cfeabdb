"""Pairs as columns: encoding, grouping, partitioning, run files and merging."""

# Here, so that the driver can know a pairs file without importing Arrow.
PAIRS_MAGIC = b"\x89minimr-pairs\n"
