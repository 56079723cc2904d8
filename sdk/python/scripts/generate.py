"""Writes the protobuf stubs under the folder that is given. Run it from the root of the repository."""

import re
import subprocess
import sys
from pathlib import Path

# protoc makes its output refuse every runtime older than itself. The code needs nothing newer than 4.21, which
# tests/test_install.py checks, and an application's other packages often hold protobuf back.
VERSION_CHECK = re.compile(
    r"^from google.protobuf import runtime_version.*\n|^_runtime_version\.Validate\w+\([^)]*\)\n", re.MULTILINE
)

out = Path(sys.argv[1])
protos = ["weir/v1/limiter.proto", "weir/v1/summary.proto"]
protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", f"--python_out={out}", f"--pyi_out={out}"]
subprocess.run([*protoc, *protos], check=True)
for stub in out.glob("weir/v1/*_pb2.py"):
    stub.write_text(VERSION_CHECK.sub("", stub.read_text()))
