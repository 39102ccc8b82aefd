"""Imports the logs of sampling tools and scripts, and gputui's own CSV.

`reading` feeds lines to `parser`, through `records` if they are no table, and gets `rows`. `fields`
and `dialects` say what a column holds, `identities` whose each row is, and `timing` when it was
taken; `reading` then makes a timeline of them.
"""
