"""What both ends of the wire agree on: the messages, and the rules that read them."""
