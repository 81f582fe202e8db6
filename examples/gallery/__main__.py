"""Rebuild the gallery's figures, and docs/gallery.md: `python examples/gallery [NAME ...]`.

Each script here defines `figure()`. Its docstring is a title, and then the figure's caption.
"""

import ast
import io
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs"
FIRST = [  # any others follow in alphabetical order
    *("wahba_cox", "bernstein_von_mises", "rates", "heat", "derivative", "deceptive"),
    *("weak_sets", "sniekers", "lepski", "squared_exponential", "last_layer"),
]


def scripts():
    found = sorted(HERE.glob("[!_]*.py"))
    return sorted(found, key=lambda s: FIRST.index(s.stem) if s.stem in FIRST else len(FIRST))


def page():
    parts = [
        "# Gallery",
        "Each figure comes from one short script. `python examples/gallery` rebuilds them all,\n"
        "and this page; `python examples/gallery heat` rebuilds one. They need the `dev` extra.",
    ]
    for script in scripts():
        text = ast.get_docstring(ast.parse(script.read_text(encoding="utf-8")))
        title, _, caption = text.partition("\n\n")
        title = " ".join(title.split()).rstrip(".")
        picture = f"![{title}](figures/gallery/{script.stem}.png)"
        link = f"[{script.name}](../examples/gallery/{script.name})"
        parts += [f"## {title}", picture, f"{caption} ({link})".strip()]
    return "\n\n".join(parts) + "\n"


def draw(script, target):
    import matplotlib.pyplot as plt
    from PIL import Image

    style = {"axes.spines.top": False, "axes.spines.right": False, "axes.titlesize": "medium"}
    with plt.rc_context(style | {"legend.fontsize": "small", "legend.frameon": False}):
        figure, raw = runpy.run_path(str(script))["figure"](), io.BytesIO()
        figure.savefig(raw, dpi=100, format="png")
    plt.close(figure)
    # A palette makes the file a third of the size.
    Image.open(raw).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        target, optimize=True
    )
    return figure


def main(names):
    if unknown := set(names) - {script.stem for script in scripts()}:
        sys.exit(f"there is no script {min(unknown)}.py in {HERE}")
    folder = DOCS / "figures" / "gallery"
    folder.mkdir(parents=True, exist_ok=True)
    for script in scripts():
        if script.stem in names or not names:
            print(script.stem, flush=True)
            draw(script, folder / f"{script.stem}.png")
    (DOCS / "gallery.md").write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
