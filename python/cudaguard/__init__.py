"""The GPU memory checker that is fast enough to leave on."""

from pathlib import Path

# The wheel holds cudaguard's install tree inside this package.
LIBRARY = Path(__file__).resolve().parent / "lib" / "libcudaguard.so"
COMMAND = Path(__file__).resolve().parent / "bin" / "cudaguard"
