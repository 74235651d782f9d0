"""Plays one run on several workers: processes here, or actors on a Ray cluster.

The `team` hires workers and lends them the run's budget (`ledger`), a moment's worth at a time.
Each plays its `job` straight against the server, and reports back whenever it needs more.
"""
