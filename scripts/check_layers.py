"""Checks that includes point one way, and that public headers show no dependency."""

import pathlib
import re
import sys
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).resolve().parents[1]

# Each directory of runtime/ may include those before it.
LAYERS = ["text", "os", "topology", "policy", "lockfree", "observe", "core", "fiber", "sched", "sync",
          "io", "inspect", "api", "hooks", "threads", "run"]

# Decisions are pure, so that the simulator and the tests can call them.
IMPURE = re.compile(r"os/.*|atomic|thread|mutex|ctime|random|.*\.h")
# The core gets its time, threads and system calls from a host. Of os/, it has a line's size and die().
HOSTED = re.compile(r"os/(?!cpu\.hpp|error\.hpp).*|thread|ctime|random|.*\.h")
DEPENDENCY = re.compile(r"boost/.*|hwloc.*|liburing.*|elfutils/.*")
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def fault(path: pathlib.PurePath, name: str, is_quoted: bool) -> str | None:
    """What is wrong with the file at `path` including `name`, if anything."""
    target = name.partition("/")[0] if is_quoted else None
    if path.parts[0] == "include":
        if is_quoted or (DEPENDENCY.fullmatch(name) and "adapters" not in path.parts):
            return "a public header may include only public and standard headers"
        if name.startswith("hearth/adapters/") and "adapters" not in path.parts:
            return "the adapters are optional"
    elif path.parts[0] == "examples":
        if target in LAYERS or name.startswith("hearth/detail/"):
            return "an example may use only the public headers"
    elif path.parts[1] not in LAYERS:
        return f"{path.parts[1]} is not one of the layers"
    elif target is not None and target not in LAYERS[: LAYERS.index(path.parts[1]) + 1]:
        return f"{path.parts[1]} may not depend on {target}"
    elif path.parts[1] == "policy" and IMPURE.fullmatch(name):
        return "policy may use no atomics, clock, threads or system calls"
    elif path.parts[1] == "core" and HOSTED.fullmatch(name):
        return "the core must leave clocks, threads and system calls to its host"
    elif path.parts[1] == "io" and target == "core":
        return "I/O may know of the scheduler only what sched/ tells it"
    return None


def faults() -> Iterator[str]:
    for directory in ("include", "runtime", "examples"):
        for file in sorted((ROOT / directory).rglob("*.[ch]pp")):
            path = file.relative_to(ROOT)
            for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
                match = INCLUDE.match(line)
                if match and (why := fault(path, match[2], match[1] == '"')):
                    yield f"{path}:{number}: includes {match[2]}, but {why}"


def main() -> int:
    found = list(faults())
    print("\n".join(found) or "Includes point one way.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
