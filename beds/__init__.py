"""Episodes, expected values, floors and ceilings. `beds.registry.find_bed` gives a bed by name."""
