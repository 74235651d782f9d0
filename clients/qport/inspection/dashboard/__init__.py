"""The live page: a small web server that only reads from the qport server, and the page itself."""
