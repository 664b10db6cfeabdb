"""Lines in order, across all the parts. With no reduce, pairs pass through, sorted by key.

minimr run examples/total_sort.py names.txt -o sorted/
"""

import minimr

job = minimr.Job(map=lambda path, line: [(line, None)], total_order=True)
