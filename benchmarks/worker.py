"""Make the call that a file describes, and replace the file with the result."""

import pickle
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    path = Path(sys.argv[1])
    name, arguments = pickle.loads(path.read_bytes())
    module, _, function = name.rpartition(".")
    result = getattr(import_module(f"benchmarks.{module}"), function)(**arguments)
    path.write_bytes(pickle.dumps(result))
