"""Save a fit of each kind, and part-finished studies, in the current formats.

Run it at a release that brings a new format. It leaves existing files alone, and those of
format 1 were written by commit 01c54bd. After format 2, which has a file of every kind, a fit is
saved only if it is new.
"""

import json
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from saved_cases import FITS, STUDIES, answers

from bnpzoo.storage import FORMAT
from bnpzoo.studies import journal

HERE = Path(__file__).parent

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, make in FITS.items():
        path = HERE / f"format{FORMAT}-{name}.nc"
        if not any(HERE.glob(f"format[2-9]-{name}.nc")):
            fit = make()
            fit.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(fit, name)) + "\n")
    for name, run in STUDIES.items():
        path = HERE / f"format{journal.FORMAT}-{name}.jsonl"
        if not path.exists():
            run(path)
            lines = path.read_text().splitlines(keepends=True)
            path.write_text("".join(lines[: 1 + len(lines) // 2]))
