"""Prints the backends of the library in TENON_LIBRARY, as a JSON list. It is run as a process of
its own, which takes the drivers with it."""

import json
from dataclasses import asdict

import tenon

if __name__ == "__main__":
    print(json.dumps([asdict(backend) for backend in tenon.backends()], indent=1))
