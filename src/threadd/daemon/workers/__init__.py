"""Work that runs in another process, where it cannot stall or crash the daemon."""
