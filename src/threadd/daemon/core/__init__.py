"""The rules, as plain functions of a transaction. They know neither gRPC nor an engine."""
