"""Imports text logs: gputui's own CSV, `nvidia-smi --query-gpu` and `nvidia-smi dmon`.

`reading` feeds lines to `parser`, which yields `rows`. `identities` says whose each row is, and
`timing` when it was taken; `reading` then makes a timeline of them.
"""
