"""How the process of a sandbox is forked, confined, supervised and reached."""
