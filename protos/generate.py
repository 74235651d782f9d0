"""Regenerate the Python in qport_api/v1 from the protos, or with --check, fail if it is stale."""

import re
import sys
import sysconfig
import tempfile
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parent
PACKAGE = PROTOS / "qport_api" / "v1"
# protoc imports `qport.v1`, which the SDK would shadow. Wire names keep that spelling.
MODULE_NAME = re.compile(r"qport\.v1(?= import |\.\w+_pb2)")
# The generated code refuses any protobuf or grpcio older than its generator, though it uses nothing
# new. Without these guards a game keeps the versions it has. `make test-package` tries the oldest.
VERSION_GUARDS = re.compile(
    r"^from google\.protobuf import runtime_version .*?\n"
    r"|^_runtime_version\.Validate.*?^\)\n"
    r"|^GRPC_GENERATED_VERSION = .*?^    \)\n",
    re.MULTILINE | re.DOTALL,
)


def generate() -> dict[str, str]:
    """Return the text of each generated file, by name."""
    scripts = Path(sysconfig.get_path("scripts"))
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["protoc", f"-I{PROTOS}"]
        for plugin in ("mypy", "mypy_grpc"):
            program = next(
                scripts.glob(f"protoc-gen-{plugin}.exe"), scripts / f"protoc-gen-{plugin}"
            )
            arguments += [
                f"--plugin=protoc-gen-{plugin}={program}",
                f"--{plugin}_out=quiet:{scratch}",
            ]
        arguments += [f"--python_out={scratch}", f"--grpc_python_out={scratch}"]
        if protoc.main([*arguments, *map(str, sorted(PROTOS.glob("qport/v1/*.proto")))]):
            sys.exit("protoc failed")
        return {
            path.name: adapted(path.read_text("utf-8")) for path in Path(scratch).glob("qport/v1/*")
        }


def adapted(code: str) -> str:
    return VERSION_GUARDS.sub("", MODULE_NAME.sub("qport_api.v1", code))


def main() -> None:
    fresh = generate()
    committed = {path.name: path.read_text("utf-8") for path in PACKAGE.glob("*_pb2*")}
    if "--check" in sys.argv:
        if fresh != committed:
            sys.exit("The generated Python is stale. Run `make protos` and commit the result.")
        return
    for name in committed.keys() - fresh.keys():
        (PACKAGE / name).unlink()
    for name, text in fresh.items():
        (PACKAGE / name).write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
