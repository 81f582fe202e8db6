"""The one module that knows ArviZ 0's InferenceData from ArviZ 1's DataTree and other draws."""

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


def groups(draws: Any) -> dict[str, Any]:
    """The Datasets in either container, by group. Draws in any barer form are the posterior."""
    import xarray as xr

    if isinstance(draws, xr.DataTree):
        found = {name: node.to_dataset() for name, node in draws.children.items()}
        return found or {"posterior": draws.to_dataset()}
    if isinstance(draws, xr.Dataset):
        return {"posterior": draws}
    if isinstance(draws, xr.DataArray) and draws.dims[:1] != ("dim_0",):  # its axes have names
        name = "f" if draws.name is None or draws.name in draws.coords else draws.name
        return {"posterior": draws.to_dataset(name=name)}
    if callable(getattr(draws, "groups", None)):
        return {name: draws[name] for name in draws.groups()}
    if hasattr(draws, "draws_xr"):  # CmdStanPy's
        stats = draws.method_variables() if hasattr(draws, "divergences") else {}
        flags = {"diverging": (("draw", "chain"), stats.get("divergent__", [[0]]))}
        return {"posterior": draws.draws_xr(), "sample_stats": xr.Dataset(flags)}
    if not (hasattr(draws, "__array__") or isinstance(draws, list | tuple)):
        raise TypeError(
            "expected a Fit, or draws as an InferenceData, an xarray object, a CmdStanMCMC "
            f"or an array, not {type(draws).__name__}"
        )
    values: Array = np.ma.filled(np.ma.asarray(draws, dtype=float), np.nan)
    if values.ndim not in (2, 3):
        raise ValueError(
            f"an array of draws must be (draw, entry) or (chain, draw, entry), not {values.shape}"
        )
    return {"posterior": xr.Dataset({"f": (("chain", "draw", "f_dim_0")[-values.ndim :], values)})}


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
    return Mixing(float(np.fmax.reduce(_apply("rhat", series))), bulk, tail, divergences)
