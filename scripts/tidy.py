"""Runs clang-tidy-19 on every file of a build, skipping those that have passed as they are.

A pass is remembered under a hash of the tool, its settings, the file's flags, and the content of
the file and of every header that it includes.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CACHE, ROOT

TIDY = "clang-tidy-19"


@functools.cache
def digest(path: Path) -> str:
    """The same in any checkout, though a unity file names its sources by their full paths."""
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


@functools.cache
def tool_version() -> str:
    return subprocess.check_output([TIDY, "--version"], text=True)


def key_of(entry: dict[str, str]) -> str:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output:output + 2]
    rule = subprocess.check_output([*command, "-M"], cwd=entry["directory"], text=True)
    inputs = [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", ""))[1:]]
    settings = [folder / ".clang-tidy" for folder in Path(entry["file"]).parents]
    hashes = [digest(path) for path in inputs + settings if path.exists()]
    flags = entry["command"].replace(str(ROOT), "")
    return hashlib.sha256("\n".join([tool_version(), flags, *hashes]).encode()).hexdigest()


def check(build: Path, entry: dict[str, str]) -> bool:
    passed = CACHE / "tidy" / key_of(entry)
    if passed.exists():
        return True
    result = subprocess.run([TIDY, "--quiet", "-p", build, entry["file"]], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if result.returncode != 0:
        print(result.stdout, flush=True)
        return False
    passed.parent.mkdir(parents=True, exist_ok=True)
    passed.touch()
    return True


def main(build: Path) -> int:
    entries = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in entries if not entry["file"].endswith(".pb.cc")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(functools.partial(check, build), entries))
    print(f"{TIDY}: {results.count(False)} of {len(results)} files have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
