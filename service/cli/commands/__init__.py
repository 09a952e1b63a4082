"""The commands, a few related ones to a file. What they share is in the folder above."""
