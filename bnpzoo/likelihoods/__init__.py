"""How y scatters about the predictor eta: one family in each file."""

from dataclasses import fields
from typing import Any

from ..data.inputs import one_of
from .base import Likelihood
from .binomial import Binomial
from .gaussian import Gaussian
from .poisson import Poisson
from .student_t import StudentT

FAMILIES: dict[str, type[Likelihood]] = {
    kind.family: kind for kind in (Gaussian, Poisson, Binomial, StudentT)
}


def declare(family: str, **options: Any) -> Likelihood:
    """The family's likelihood, with those of the options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    takes = {name: [f.name for f in fields(kind)] for name, kind in FAMILIES.items()}
    for name in given:
        if name not in takes[one_of("family", family, FAMILIES)]:
            owners = " or ".join(repr(other) for other in takes if name in takes[other])
            raise ValueError(f"{name} applies only to family={owners}, not {family!r}")
    return FAMILIES[one_of("family", family, FAMILIES)](**given)
