"""The daemon: gRPC in front of the rules, its background jobs, and its life cycle."""
