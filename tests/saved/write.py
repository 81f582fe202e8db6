"""Save a fit of each kind, and part-finished studies, in the current formats.

Run it at a release that brings a new format. It leaves existing files alone, and those of
format 1 were written by commit 01c54bd.
"""

import json
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from saved_cases import FITS, STUDIES, answers

from bnpzoo.storage import FORMAT

HERE = Path(__file__).parent

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make in FITS.items():
        path = HERE / f"format{FORMAT}-{name}.nc"
        if not path.exists():
            fit = make()
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(fit, name)) + "\n")
    for name, run in STUDIES.items():
        path = HERE / f"format{FORMAT}-{name}.jsonl"
        if not path.exists():
            run(path)
            lines = path.read_text().splitlines(keepends=True)
            path.write_text("".join(lines[: 1 + len(lines) // 2]))
