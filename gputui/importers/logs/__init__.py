"""Imports text logs: gputui's own CSV, `nvidia-smi --query-gpu` and `nvidia-smi dmon`.

`reading` feeds lines to `parser`, which yields `rows`. `devices` says whose each row is, `timing`
says when it was taken, and `assembly` makes a timeline of them.
"""
