"""Installs conda-forge packages into a folder, on a machine that need not have conda."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(folder: Path, packages: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
    )
    # The packages' licences are only in this cache, so it must outlive the user's own.
    cache = folder.with_name("conda-packages")
    await rattler.install(records, folder, cache_dir=cache, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("packages", nargs="+", metavar="name==version")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.folder.resolve(), arguments.packages))
    # rattler's threads may still call into Python, which crashes if that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
