"""Speed, memory and quality measurements. docs/performance.md and docs/guarantees.md hold the figures."""
