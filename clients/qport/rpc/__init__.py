"""The way to the server: channels, sessions, requests, and streams that resend."""
