"""One file a command: read, call, write. Settings are checked before Spark starts."""
