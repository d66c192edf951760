"""Where the engine's binary is, and the environment to start it in."""

import os
import sys


def find_binary() -> str:
    """Return the path of the `rp-connect-python` binary."""
    # Code inside the engine imports this package from the binary, not from its files, so look along sys.path too.
    folders = [*sys.modules["rp_connect"].__path__, *(os.path.join(entry, "rp_connect") for entry in sys.path)]
    places = dict.fromkeys(os.path.abspath(os.path.join(folder, "bin", "rp-connect-python")) for folder in folders)
    for place in places:
        if os.path.isfile(place):
            return place
    searched = "".join(f"\n  {place}" for place in places)
    raise FileNotFoundError(f"the rp-connect-python binary is missing: install the package again. Searched:{searched}")


def engine_env() -> dict[str, str]:
    """Return our environment, with this Python named as the one for the engine to embed."""
    return {**os.environ, "RP_CONNECT_PYTHON": sys.executable}
