"""gRPC in, errors out. Each service has one method for each call, named in snake case."""
