"""The qport server: service (gRPC in, errors out) -> table -> learners, and the store."""
