"""The `rp-connect-python` command: replaces this process with the engine."""

import os
import sys

from rp_connect._binary import engine_env, find_binary


def main() -> None:
    try:
        binary = find_binary()
        os.execve(binary, [binary, *sys.argv[1:]], engine_env())
    except OSError as error:
        sys.exit(f"rp-connect-python: {error}")


if __name__ == "__main__":
    main()
