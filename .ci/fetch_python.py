"""Put a Python that the newest PyMC supports into a folder, from conda-forge."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def fetch(prefix: Path) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["python 3.13.*"], virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(fetch(Path(sys.argv[1]).resolve()))
os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
