"""What every family shares."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from .._common import Array, Tensor, Theta, changed
from ..data.inputs import frozen, numbers
from ..hyperpriors import Hyper, check_spec, noise_hyper

INVERSE_LINKS: dict[str, Any] = {"identity": np.asarray, "log": np.exp, "logit": special.expit}


class Statement(NamedTuple):
    """How a plain program observes y. In Stan's text, {i} follows whatever has a value for each row."""

    pymc: str
    law: str  # in Stan
    arguments: str
    data: dict[str, Any]
    draw: str = ""  # Stan's, unless that is the law's own


@dataclass(frozen=True, eq=False)
class Likelihood:
    """`eta` is the predictor, on the link scale. `theta` holds the family's hyperparameters."""

    family: ClassVar[str]
    link: ClassVar[str]
    stan_code: ClassVar[int]  # its branch in stan/collapsed/basis_latent.stan
    amount: ClassVar[str]  # the field that says how much each row observes

    def per_row(self) -> dict[str, Array]:
        """The fields with a value for each row. NaN drops the row."""
        return {name: values for name, values in vars(self).items() if np.ndim(values)}

    def kept(self, rows: Array) -> Self:
        return changed(self, **{k: frozen(v[rows]) for k, v in self.per_row().items()})

    def for_rows(self, amounts: Array) -> Self:
        """The same family for other rows, with these weights, exposures or trials."""
        return changed(self, **{self.amount: amounts})

    def amounts(self, count: int) -> Array:
        """Each row's weight, exposure or trials."""
        return np.broadcast_to(getattr(self, self.amount), count).astype(float)

    def check(self, y: Array) -> None:
        """Refuse data that the family cannot give."""

    def noise(self, y: Array) -> Hyper | None:
        """sigma, if the family has one."""
        return None

    def logpdf(self, y: Array, eta: Array, theta: Theta) -> Array:
        raise NotImplementedError

    def draw(self, eta: Array, theta: Theta, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def response(self, y: Array) -> Array:
        """The data on the scale of the mean response."""
        return y

    def start(self, y: Array) -> Array:
        """A first guess at eta."""
        return y

    def working(self, y: Array, eta: Array, theta: Theta) -> tuple[Array, Array]:
        """Values and weights of Gaussian data with about the same likelihood near eta."""
        raise NotImplementedError

    def check_fit(self, y: Array, eta: Array) -> None:
        """Refuse data whose fitted eta runs off without bound."""

    def pymc(self, y: Array, eta: Tensor, theta: Theta) -> None:
        """Observe y in the PyMC model in context."""
        raise NotImplementedError

    def statement(self, amounts: Array) -> Statement:
        """The same, as text. Amounts that are all 1 are left out."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        return [f"family: {self.family}, {self.link} link"]


@dataclass(frozen=True, eq=False)
class Additive(Likelihood):
    """y = eta + noise of scale `sigma / sqrt(weights)`. `sigma` may have a value for each row."""

    sigma: Any = None
    weights: Any = None
    link = "identity"
    amount = "weights"

    def __post_init__(self) -> None:
        sigma, weights = self.sigma, self.weights
        if np.ndim(sigma) and weights is not None:
            raise ValueError("give a sigma for each point, or weights, not both")
        if not np.ndim(sigma):
            sigma = check_spec("sigma", sigma)
        elif ((sigma := numbers("sigma", sigma, missing=True)) <= 0).any():
            raise ValueError(f"sigma must be positive, but its least value is {np.nanmin(sigma):g}")
        if weights is not None:
            if ((weights := numbers("weights", weights, missing=True)) < 0).any():
                raise ValueError(f"weights must not be negative, but one is {np.nanmin(weights):g}")
            weights[weights == 0] = np.nan
        vars(self).update(sigma=sigma, weights=weights)

    @property
    def _spec(self) -> Any:
        """Where each row has its own sigma, this is that of a row of average precision."""
        return float(np.mean(self.sigma**-2.0) ** -0.5) if np.ndim(self.sigma) else self.sigma

    def for_rows(self, amounts: Array) -> Self:
        return changed(self, sigma=self._spec, weights=amounts)

    def amounts(self, count: int) -> Array:
        if np.ndim(self.sigma):
            return (self._spec / self.sigma) ** 2
        return np.ones(count) if self.weights is None else self.weights

    def noise(self, y: Array) -> Hyper:
        spec, weight = self._spec, 1.0 if self.weights is None else self.weights.mean()
        size = float(y.std() * np.sqrt(weight)) if len(y) else 0.0
        return noise_hyper(spec, size or (spec if isinstance(spec, float) else 1.0))

    def scale(self, theta: Theta) -> Tensor:
        """Each row's."""
        return theta["sigma"] / np.sqrt(self.amounts(1))

    @staticmethod
    def scale_text(amounts: Array) -> tuple[str, str, dict[str, Any]]:
        """The same in PyMC and in Stan, with its data."""
        if (amounts == 1).all():
            return "sigma", "sigma", {}
        return "sigma / np.sqrt(d.weight)", "sigma / sqrt(weight{i})", {"weight": amounts}


def count_column(name: str, values: Any) -> Any:
    """An exposure, or a number of trials: one for all rows, or one for each."""
    checked = numbers(name, values, missing=True)
    if (checked <= 0).any():
        raise ValueError(f"{name} must be positive")
    return checked if np.ndim(values) else float(numbers(name, values)[0])


def check_counts(family: str, y: Array) -> None:
    wrong = (y < 0) | (y % 1 > 0)
    if wrong.any():
        raise ValueError(f"y must hold counts for family={family!r}, not {y[wrong][0]:g}")
    if len(y) and not y.any():
        raise ValueError("y is all zeros, so the curve has no finite level")
