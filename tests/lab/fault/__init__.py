"""The scenarios of faults.py, and what they are built from."""
