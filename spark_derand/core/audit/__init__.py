"""The audit: exact figures for groups, and sampled figures for pairs."""
