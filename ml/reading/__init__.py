"""From files of any table format to numbers and nominal values."""
