"""Generated from protos/qport/v1 by `make protos`."""
