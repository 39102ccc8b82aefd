"""Imports text logs: gputui's own CSV, `nvidia-smi --query-gpu` and `nvidia-smi dmon`.

`lines` feeds `parser`, which yields `rows`. `devices` says whose each row is, `clock` and
`spacing` say when it was taken, and `assembly` makes a timeline of them.
"""
