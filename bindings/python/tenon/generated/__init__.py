"""What `make generate` writes from the C header and the op table."""
