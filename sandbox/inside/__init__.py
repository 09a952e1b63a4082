"""What runs in a sandbox: the way in, and the two programs, `seal` and `fit`."""
