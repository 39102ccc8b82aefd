"""Why a job is slow: its causes, above a flame graph of its stacks."""
