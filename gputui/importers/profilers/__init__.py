"""Imports the files of other profilers.

Each reader fills a `profile`. From a table's row, `tables` gives it the operation, times and total.
"""
