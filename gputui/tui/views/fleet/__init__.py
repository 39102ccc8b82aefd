"""The GPUs of many hosts, as one list."""
