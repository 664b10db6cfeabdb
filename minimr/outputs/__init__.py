"""From pairs to files: a writer for each format, and publishing all the parts at once."""

OUTPUT_FORMATS = ("text", "jsonl", "csv", "parquet", "pairs", "bytes")
CSV_HEADER = b"key,value\n"


def part_name(number: int) -> str:
    return f"part-{number:05}"
