"""Rebuild the proxy's Go and Python stubs from its .proto: `make generate` runs this.

The tools are pinned: the Go plugins in go.mod, and grpcio-tools, which brings protoc, in pyproject.toml.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODULE = "github.com/rp-connect-python/rp-connect-python"


def go_tool(name: str) -> str:
    return subprocess.check_output(["go", "tool", "-n", name], cwd=ROOT, text=True).strip()


def generate(destination: Path) -> None:
    """Write the stubs under `destination`, which stands for the repository's root."""
    python = destination / "python"
    python.mkdir(exist_ok=True)
    arguments = ["--proto_path=python", *(f"--{kind}_out={python}" for kind in ("python", "pyi", "grpc_python"))]
    for kind in ("go", "go-grpc"):
        arguments += [f"--plugin=protoc-gen-{kind}={go_tool(f'protoc-gen-{kind}')}"]
        arguments += [f"--{kind}_out=module={MODULE}:{destination}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    subprocess.run([*protoc, *arguments, "rp_connect/proxy/kafkapixy.proto"], cwd=ROOT, check=True)

    # The protocol has no package, so in the default pool its names would clash with a program's own stubs.
    messages = python / "rp_connect/proxy/kafkapixy_pb2.py"
    messages.write_text(messages.read_text().replace("_descriptor_pool.Default()", "_descriptor_pool.DescriptorPool()"))


if __name__ == "__main__":
    generate(ROOT)
