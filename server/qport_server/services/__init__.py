"""Requests in, replies or refusals out. Each call is a method, named in snake case."""
