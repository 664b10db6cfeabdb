"""From paths to records: listing, splitting, and a reader for each format."""
