"""The mathematics and the statistics, on NumPy and Arrow. Nothing here needs Java."""
