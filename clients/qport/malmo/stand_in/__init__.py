"""A stand-in for Minecraft: the mod's side of the protocol, over a block grid or the arena."""

FAULTS = ("busy", "slow-start", "missing-keys", "split-frames", "failed-mission", "restart")
