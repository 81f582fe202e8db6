"""The one module that knows ArviZ 0's InferenceData from ArviZ 1's DataTree."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ._common import Array


def _arviz() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0 announces ArviZ 1 on import
        import arviz

    return arviz


def container(groups: dict[str, Any]) -> Any:
    """The installed ArviZ's own container of xarray Datasets."""
    arviz = _arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    import xarray as xr

    return xr.DataTree.from_dict(groups)


def groups(idata: Any) -> dict[str, Any]:
    """The Datasets in either container. A bare Dataset is taken to be the posterior."""
    if hasattr(idata, "children"):
        found = {name: node.to_dataset() for name, node in idata.children.items()}
        return found or {"posterior": idata.to_dataset()}
    if hasattr(idata, "data_vars"):
        return {"posterior": idata}
    if callable(getattr(idata, "groups", None)):
        return {name: idata[name] for name in idata.groups()}
    raise TypeError(f"expected a Fit, an InferenceData or a DataTree, not {type(idata).__name__}")


def _apply(name: str, values: Array, **options: Any) -> Array:
    import xarray as xr

    dataset = xr.Dataset({"v": (("chain", "draw", "k"), values)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # constant series give NaN, which callers skip
        return np.asarray(getattr(_arviz(), name)(dataset, **options)["v"])


def ess(values: Array, method: str) -> Array:
    """The effective sample size of each series in a (chain, draw, series) array."""
    return _apply(
        "ess", values, method=method, **({"prob": (0.05, 0.95)} if method == "tail" else {})
    )


class Mixing(NamedTuple):
    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int

    def complaints(self) -> tuple[str, ...]:
        found = [f"the sampler diverged {self.divergences} times"] if self.divergences else []
        least = min(self.ess_bulk, self.ess_tail)
        if self.r_hat > 1.05 or least < 100 or (self.r_hat > 1.01 and least < 400):
            found += [
                f"the chains did not mix well (R-hat {self.r_hat:.3f}, effective sample size {least:.0f})"
            ]
        return tuple(found)


def mixing(variables: list[Array], divergences: int) -> Mixing:
    """The worst diagnostics over (chain, draw, ...) arrays.

    Of a long vector it tests a spread of entries, and those that look worst by a quick measure.
    """
    if variables[0].shape[1] < 8:
        return Mixing(np.nan, np.nan, np.nan, divergences)
    picks = []
    for values in variables:
        values = values.reshape(*values.shape[:2], -1)
        halves = values[:, : values.shape[1] // 2 * 2].reshape(2 * len(values), -1, values.shape[2])
        drift = halves.mean(axis=1).std(axis=0) / np.maximum(values.std(axis=(0, 1)), 1e-300)
        even = np.linspace(0, values.shape[2] - 1, 10).astype(int)
        chosen = values[:, :, np.union1d(even, np.argsort(-drift)[:6])]
        picks.append(chosen[:, :, np.ptp(chosen, axis=(0, 1)) > 0])
    series = np.concatenate(picks, axis=2)
    if not series.size:
        return Mixing(np.nan, np.nan, np.nan, divergences)
    if len(series) == 1:  # R-hat needs two chains
        series = series[:, : series.shape[1] // 2 * 2].reshape(2, -1, series.shape[2])
    bulk, tail = (float(np.nanmin(np.r_[ess(series, m), np.inf])) for m in ("bulk", "tail"))
    return Mixing(float(np.nanmax(_apply("rhat", series))), bulk, tail, divergences)
