"""Read a submission: its archive, its manifest and its Python source."""
