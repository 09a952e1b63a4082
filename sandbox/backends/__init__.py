"""The two ways to start a sandbox: `local` and `docker`."""
