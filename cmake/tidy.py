"""Runs clang-tidy on the files that have changed. It cannot parse nvcc's headers."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def git(*arguments: str) -> set[str]:
    return set(subprocess.check_output(["git", *arguments], text=True).splitlines())


def affected_by(changed: set[str]) -> set[str]:
    """The changed sources, and for each changed header one source that includes it."""
    includes = {
        name: set(re.findall(r'#include "(.*)"', Path(name).read_text()))
        for name in sorted(git("ls-files", "*.cc", "*.c", "*.h"))
    }
    sources = {name for name in changed & includes.keys() if not name.endswith(".h")}
    for header in changed & includes.keys() - sources:
        reached = {header}
        while more := {name for name in includes if includes[name] & reached} - reached:
            reached |= more
        users = sorted(name for name in reached if not name.endswith(".h"))
        own = header.removesuffix(".h") + ".cc"
        if own in users:
            sources.add(own)
        elif not sources.intersection(users):
            sources.update(users[:1])
    return sources


def write_commands_for_clang(build: Path, folder: Path) -> None:
    """Clang cannot read GCC's precompiled headers, nor find another toolchain's libstdc++."""
    entries = json.loads((build / "compile_commands.json").read_text())
    for entry in entries:
        compiler, _, flags = entry["command"].partition(" ")
        flags = re.sub(r"-Winvalid-pch -include \S+", "", flags)
        entry["command"] = f"{Path(compiler).name} {flags}"
    (folder / "compile_commands.json").write_text(json.dumps(entries))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--since", required=True, help="a commit, or --all")
    arguments = parser.parse_args()
    is_all = arguments.since == "--all"
    changed = git("ls-files") if is_all else git("diff", "--name-only", arguments.since)
    if any(name.endswith(".clang-tidy") for name in changed):
        changed = git("ls-files")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        write_commands_for_clang(arguments.build, Path(folder))
        command = ["clang-tidy-14", "-p", folder, "--quiet"]
        runs = ([*command, source] for source in sorted(affected_by(changed)))
        return max(pool.map(subprocess.call, runs), default=0, key=abs)


if __name__ == "__main__":
    sys.exit(main())
