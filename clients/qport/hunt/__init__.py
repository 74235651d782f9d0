"""The monster hunt: hunters, which play in Minecraft too, and the arena that they train in."""
