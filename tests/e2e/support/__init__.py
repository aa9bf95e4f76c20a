"""What the end-to-end tests share: a client, server processes, and waiting."""
