"""Everything that touches Spark. It sets and reads no conf, and is correct uncached."""
