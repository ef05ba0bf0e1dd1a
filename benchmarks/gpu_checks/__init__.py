"""The checks of `gpu_check.py`. Each takes a `Bench` and returns a line of detail, or raises.

To add one, write it in the file of its subject, and list it in that file's table.
"""
