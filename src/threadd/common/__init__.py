"""What the daemon, the client and the apps all use. It depends on nothing else in threadd."""
