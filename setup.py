"""Builds the Go binary into the wheel. GOOS and GOARCH choose another target, as they do for `go build`."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

# purego links the Linux binary to glibc, with no versioned symbols, so there is no musllinux wheel.
# macOS 12 is the oldest that Go supports.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux_2_17_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


def go(*arguments: str) -> str:
    if shutil.which("go") is None:
        raise SystemExit("Building rp-connect-python from source needs Go on PATH (https://go.dev/dl/).")
    return subprocess.check_output(["go", *arguments], env={**os.environ, "CGO_ENABLED": "0"}, text=True)


def platform_tag() -> str:
    target = "/".join(go("env", "GOOS", "GOARCH").split())
    if target not in PLATFORM_TAGS:
        raise SystemExit(f"rp-connect-python cannot be built for {target}, only for {', '.join(PLATFORM_TAGS)}.")
    return PLATFORM_TAGS[target]


class BuildWithBinary(build_py):
    def run(self) -> None:
        package = Path("python" if self.editable_mode else self.build_lib, "rp_connect")
        if not self.editable_mode:
            # setuptools would pack the modules of an earlier build, even those since deleted.
            shutil.rmtree(package, ignore_errors=True)
        super().run()
        flags = f"-ldflags=-s -w -X main.version={self.distribution.get_version()}"
        go("build", "-trimpath", "-buildvcs=false", flags, "-o", str(package / "bin" / "rp-connect-python"), ".")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", platform_tag()


setup(distclass=PlatformDistribution, cmdclass={"build_py": BuildWithBinary, "bdist_wheel": WheelForAnyPython})
