"""The gRPC transport, on the home's socket and on TCP."""
