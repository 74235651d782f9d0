"""One table in memory: what it is made of, its episodes and its resend records."""
