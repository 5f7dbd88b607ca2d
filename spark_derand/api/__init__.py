"""The public functions. Each takes any kind of table, and hands it to the engine that suits it."""
