"""Bayesian nonparametric smoothing, with uncertainty that can be checked."""

from . import bases, blocks, hyperpriors, operators, priors, problems, terms, theory
from ._common import __version__ as __version__
from .engines.toolchain import build as build_stan
from .models.linear_inverse import LinearInverse
from .models.regression import Regression
from .models.schrodinger import Schrodinger
from .models.sequence import InverseProblem, WhiteNoise
from .models.shorthand import GPRegression, GroupedRegression, SeriesRegression
from .posterior.confidence import confidence_band
from .posterior.fits import Fit, load
from .posterior.fitting import fit
from .posterior.predictive import prediction_band
from .sets.ball import credible_ball
from .sets.band import credible_band
from .sets.field import SamplingWarning
from .sets.functional import functional_interval
from .sets.functional_set import functional_set
from .sets.weak import adaptive_set, multiscale_band, weak_set
from .smoothing import smooth
from .studies.calibration import calibration_study
from .studies.compare import compare_samplers
from .studies.coverage import coverage_study
from .studies.coverage_table import plot_coverage
from .studies.crosscheck import crosscheck
from .studies.saved import load_study
from .studies.target import target

__all__ = [
    "Fit",
    "GPRegression",
    "Regression",
    "terms",
    "SamplingWarning",
    "Schrodinger",
    "WhiteNoise",
    "bases",
    "blocks",
    "credible_ball",
    "credible_band",
    "calibration_study",
    "compare_samplers",
    "coverage_study",
    "crosscheck",
    "load_study",
    "plot_coverage",
    "target",
    "fit",
    "hyperpriors",
    "load",
    "priors",
    "smooth",
    "build_stan",
    "confidence_band",
    "GroupedRegression",
    "LinearInverse",
    "SeriesRegression",
    "prediction_band",
    "InverseProblem",
    "operators",
    "problems",
    "theory",
    "functional_interval",
    "functional_set",
    "adaptive_set",
    "multiscale_band",
    "weak_set",
]
