"""What `report` and `compare` say, as data, as JSON and as text."""
