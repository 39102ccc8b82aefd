"""GPD, the recording format. docs/gpd.md gives the bytes."""
