"""The bridge to Minecraft with the Malmo mod, and a stand-in that speaks the mod's side."""
