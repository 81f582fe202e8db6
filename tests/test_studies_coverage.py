"""Coverage studies and calibration, against answers known by other routes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnpzoo as bz
from bnpzoo import cli, priors
from bnpzoo.solvers.sequence import Sequence
from bnpzoo.studies.replication import Multipliers

HERE = {"workers": 1, "progress": False}
X = np.linspace(0, 1, 30)
Y = np.sin(6 * X) + np.random.default_rng(0).normal(0, 0.3, 30)


def test_coverage_error_and_rate_match_the_closed_forms():
    problem, prior, n = bz.problems.standard, priors.Sobolev(1.3, 1.0), [1e2, 1e4]
    found = bz.coverage_study(
        problem, n, {"fixed": {"prior": prior}}, replications=250, **HERE
    ).squeeze()
    models, truth = [problem.simulate(size, prior=prior) for size in n], problem.coefficients()
    for k, model in enumerate(models):
        cell, exact = found.isel(n=k), bz.theory.exact_coverage(model, truth)
        test = stats.binomtest(round(250 * cell.coverage.item()), 250, exact)
        assert 0.1 < exact < 0.96 and test.pvalue > 1e-3
        np.testing.assert_allclose([cell.coverage_lower, cell.coverage_upper], test.proportion_ci())
        assert cell["size"] == pytest.approx(bz.credible_ball(bz.fit(model)).radius)
        mean_square = cell.error**2 + 249 * cell.error_se**2
        assert (
            abs(mean_square**0.5 - sum(bz.theory.error_split(model, truth)[:2]) ** 0.5)
            < 4 * cell.error_se
        )
    line = stats.linregress(np.log(n), np.log(found.error))
    assert found.error_rate.item() == pytest.approx(line.slope)


def test_a_line_under_a_stiff_prior_is_covered_at_the_nominal_level():
    """The posterior is then least squares with known noise, whose band is exact."""
    sd = 0.1 + X
    methods = {"line": {"method": "eb", "prior": priors.IntegratedBM(scale=1e-6), "sigma": sd}}
    design = {"x": X, "truth": 1 + 2 * X, "noise": sd, "level": 0.8, "replications": 600}
    found = bz.coverage_study(methods=methods, **design, **HERE)
    assert abs(found.coverage.item() - 0.8) < 3.5 * np.sqrt(0.8 * 0.2 / 600)


@pytest.mark.parametrize(("method", "deriv"), [("eb", 0), ("gcv", 1)])
def test_shared_multipliers_give_the_band_that_each_fit_would(method, deriv):
    sets = {"shared": "credible_band", "own": {"set": "credible_band", "blowup": 1.0}}
    found = bz.coverage_study("wahba2", 60, method, sets, deriv=deriv, replications=5, **HERE)
    shared, own = found["size"].values.ravel()
    assert shared != own and shared == pytest.approx(own, rel=2e-3)
    for model in bz.GPRegression(X, Y, priors.Matern()), bz.GPRegression(X, Y, noise_model="ar1"):
        assert not Multipliers.applies(bz.fit(model, "eb"))


def test_a_design_in_dates_equals_the_same_in_days():
    days, start = np.arange(40.0), pd.Timestamp("2020-01-01", tz="Europe/Paris")
    options = {"noise": lambda rng: rng.laplace(0, 0.1, 40), "deriv": 1, "replications": 2} | HERE
    plain = bz.coverage_study(x=days, truth=lambda t: np.sin(t / 6), **options)
    dated = bz.coverage_study(
        x=start + pd.to_timedelta(days, "D"),
        truth=lambda t: np.sin((t - start) / pd.Timedelta(days=6)),
        **options,
    )
    assert plain["set"].item() == "confidence_band" and plain.error.item() < 0.05
    for name in "size", "error":
        np.testing.assert_allclose(dated[name], plain[name], rtol=1e-4)


@pytest.mark.parametrize("problem", ["sine", "standard"])
def test_a_set_of_ones_own_may_be_any_set(problem):
    sets = {
        "wide": lambda fit: bz.credible_band(fit, at=X[1:-1], blowup=10),
        "narrow": lambda fit: bz.credible_band(fit, at=X[1:-1], blowup=0.01),
        "family": lambda fit: bz.functional_set(fit, [np.sin, np.cos], 0.01),
    }
    found = bz.coverage_study(problem, 50, "eb", sets, replications=2, **HERE).squeeze()
    assert found.coverage.values.tolist() == [1, 0, 0] and (found["size"] > 0).all()


def test_the_suite_can_be_named_on_the_command_line(capsys):
    assert cli.main(["coverage", "suite", "--methods=eb", "--replications=1", "--workers=1"]) == 0
    assert set(bz.problems.SUITE) < set(capsys.readouterr().out.split())


def test_failures_count_as_misses_and_are_reported():
    def fussy(x, y):
        if y[0] > 0:
            raise ValueError("too high")
        return bz.fit(bz.GPRegression(x, y), "eb")

    sets = {"$a_b$": {"set": "pointwise_band", "blowup": 100}}
    with pytest.warns(UserWarning, match="too high"):
        found = bz.coverage_study(
            None, None, fussy, sets, x=X, truth=X, noise=1, replications=20, **HERE
        )
    assert 0 < found.failures.item() < 20
    assert found.coverage.item() == pytest.approx(1 - found.failures.item() / 20)
    (label,) = bz.plot_coverage(found).axes[0].get_yticklabels()
    assert label.get_text() == "$a_b$" and not label.get_parse_math()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name some problems"),
        ({"problems": "sien"}, "problem must be one of"),
        ({"problems": ["sine", "heat"]}, "either all regression"),
        ({"problems": "sine", "n": 10.5}, "n must be an integer"),
        ({"problems": "sine", "n": []}, "n is empty"),
        ({"problems": "sine", "sets": "weak_set"}, "set must be one of"),
        ({"problems": "sine", "methods": "eb", "sets": "confidence_band"}, "no set could be built"),
        ({"problems": "sine", "methods": [lambda x, y: 0, lambda x, y: 1]}, "label of its own"),
        ({"problems": "sine", "methods": {"a": {"time_unit": "week"}}, "deriv": 1}, "per day"),
        ({"problems": "sine", "x": X}, "replace problems"),
        ({"x": X, "truth": X}, "needs all of"),
        ({"x": X, "truth": X[1:], "noise": 1}, "truth"),
        ({"x": X, "truth": X, "noise": -X}, "noise must be positive"),
        ({"x": X.round(1), "truth": X, "noise": 1}, "different values at equal x"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bz.coverage_study(replications=2, **options, **HERE)


def test_the_command_writes_what_the_function_returns(tmp_path, capsys):
    pd.DataFrame({"t": X, "f": np.sin(6 * X), "sd": 0.1 + X / 5}).to_csv(tmp_path / "d.csv")
    words = ["coverage", "--x=t", "--truth=f", "--noise=sd", "--replications=3", "--workers=1"]
    files = {"--file": "d.csv", "--out": "o.csv", "--plot": "p.png", "--resume": "r.jsonl"}
    assert cli.main(words + [w for k, v in files.items() for w in (k, str(tmp_path / v))]) == 0
    own = bz.coverage_study(x=X, truth=np.sin(6 * X), noise=0.1 + X / 5, replications=3, **HERE)
    assert pd.read_csv(tmp_path / "o.csv")["size"].item() == pytest.approx(own["size"].item(), 1e-4)
    assert "confidence_band" in capsys.readouterr().out and (tmp_path / "p.png").exists()


PROPER = {
    "derivative": lambda: bz.problems.derivative.simulate(1e3, 0, 20),
    "sieve": lambda: bz.problems.standard.simulate(100, 0, 20, priors.Sieve(scale=1.0)),
    "heavy tails": lambda: bz.problems.standard.simulate(100, 0, 10, priors.HeavyTailed()),
    "Matern, tied x": lambda: bz.GPRegression(
        X.round(1), Y, priors.Matern(length=0.3), poly_degree=-1
    ),
    "AR(1)": lambda: bz.GPRegression(
        X, Y, priors.Matern(length=0.3), poly_degree=-1, noise_model="ar1", rho=0.7
    ),
    "blur": lambda: bz.LinearInverse(
        Y, np.tri(30) / 30, X, priors.Matern(length=0.3), poly_degree=-1, sigma=0.1
    ),
}


@pytest.mark.parametrize("name", PROPER)
def test_the_exact_engine_is_calibrated(name):
    result = bz.calibration_study(PROPER[name](), replications=80, **HERE)
    assert result.passed and not result.failures, result
    assert len(result.plot().lines) == result.ranks.shape[1]


@pytest.mark.parametrize("fault", ["too narrow", "ignores the data"])
def test_calibration_catches_a_wrong_posterior(monkeypatch, fault):
    right = Sequence.conditional

    def wrong(self, xp, theta):
        mean, var = right(self, xp, theta)
        return (
            (mean, var / 2)
            if fault == "too narrow"
            else (0 * mean, self.variance(xp, theta, self.index))
        )

    monkeypatch.setattr(Sequence, "conditional", wrong)
    model = bz.problems.standard.simulate(100, 0, 10, priors.Sobolev(1.0, 1.0))
    assert bz.calibration_study(model, replications=50, **HERE).verdict == "wrong"


def test_the_schrodinger_models_misfit_is_ranked_too():
    obs = bz.Schrodinger.simulate(3, 7, 0.001, seed=0)
    prior = priors.GaussianWavelet(1.0, 0.2, levels=1, mean_width=0.3)
    model = bz.Schrodinger(obs, 0.001, prior=prior)
    result = bz.calibration_study(model, "laplace", replications=40, **HERE)
    assert result.passed and "misfit" in result.ranks, result


def test_calibration_refuses_a_flat_prior():
    with pytest.raises(ValueError, match="proper prior"):
        bz.calibration_study(bz.GPRegression(X, Y))
