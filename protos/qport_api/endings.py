"""How a step leaves its episode. Where a request sets several flags, the highest of these wins."""

RUNNING = 0
TRUNCATED = 1
TERMINATED = 2
ABANDONED = 3
