"""The checks behind Diagnose. Each names its evidence and its fix, and waits until it is sure."""
