"""Reading draws: other people's in every form, and bnpzoo's own after a user has changed them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from zoo import OBS, ZOO

import bnpzoo as bz
from bnpzoo import _arviz, bases

pytestmark = pytest.mark.ecosystem
F = np.random.default_rng(0).standard_normal((4, 500, 6))
X = np.array([0.1, 0.2, 0.35, 0.5, 0.7, 1.3])
DAYS = np.array([0, 1, 5, 20, 21, 60])
DATES = pd.Timestamp("2021-01-01") + pd.to_timedelta(DAYS, "D")


def dataset(dim="t", coordinate=None, name="f", values=F):
    coords = None if coordinate is None else {dim: coordinate}
    return xr.Dataset({name: (("chain", "draw", dim), values)}, coords)


def idata(*args, **options):
    return _arviz.container({"posterior": dataset(*args, **options)})


def radius(x=None, values=F):
    """From the definition: an integral over x, or with none a sum."""
    squares = (values - values.mean(axis=(0, 1))) ** 2
    norms = squares.sum(axis=2) if x is None else np.trapezoid(squares, x)
    return pytest.approx(np.sort(norms, axis=None)[round(0.95 * norms.size) - 1] ** 0.5)


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.tz_localize("Asia/Tokyo"),
        list(DATES.tz_localize("Asia/Tokyo").to_pydatetime()),
        DATES.date,
        DATES.to_period("D"),
    ],
    ids=["naive", "zoned", "zoned objects", "date", "Period"],
)
def test_dates_of_any_kind_are_points(dates):
    assert bz.credible_ball(idata("t", dates)).radius == radius(DAYS)
    assert bz.credible_ball(F, x=dates).radius == radius(DAYS)
    for at in dates[2:4], ["2021-01-06", "2021-01-21"]:
        band = bz.credible_band(idata("t", dates), at=at)
        np.testing.assert_allclose(band.center, F.mean(axis=(0, 1))[2:4])
        assert pd.DatetimeIndex(band.x).tz_localize(None).tolist() == DATES[2:4].tolist()


@pytest.mark.parametrize(
    ("dim", "coordinate", "points"),
    [
        ("x1", X, X),
        ("f_dim_0", X, X),
        ("t", X.astype(object), X),
        ("t", DATES - DATES[0], DAYS),
        ("year", range(1990, 1996), range(6)),
        ("x", range(6), range(6)),
        ("term", list("abcdef"), None),
    ],
)
def test_a_coordinate_that_says_what_it_is_needs_no_telling(dim, coordinate, points):
    assert bz.credible_ball(idata(dim, coordinate)).radius == radius(points)


@pytest.mark.parametrize(
    "draws",
    [
        idata("f_dim_0", range(6)),
        idata("f_dim_0", range(10, 22, 2)),
        idata("t"),
        idata("k", range(1, 7)),
        idata("t", DATES.strftime("%Y-%m-%d").tolist()),
        F,
    ],
    ids=["default", "sliced", "none", "from 1", "text", "array"],
)
def test_only_what_depends_on_the_entries_meaning_asks_for_it(draws):
    band = bz.credible_band(draws)
    for dependent in (
        lambda: bz.credible_ball(draws),
        lambda: bz.functional_interval(draws, np.ones(6)),
        lambda: bz.functional_set(draws, [np.ones(6)]),
        lambda: bz.credible_band(draws, at=[1]),
        lambda: band.contains(np.sin),
        lambda: band.plot(truth=np.sin),
        lambda: band.plot(data=(X, X)),
    ):
        with pytest.raises(ValueError, match='x= the points of the curve, or x="coefficients"'):
            dependent()
    assert sum(map(band.contains, F.reshape(-1, 6))) == 1900 and band.plot(truth=X).lines
    assert bz.weak_set(draws, center=np.zeros(6)).mass() == 0.95
    assert bz.credible_ball(draws, x=X).radius == radius(X)
    assert bz.credible_ball(draws, x="coefficients").radius == radius()
    total = bz.functional_interval(draws, X, x="coefficients")
    assert total.sd == pytest.approx((F @ X).std(ddof=1))
    assert bz.functional_set(draws, [X], x="coefficients").center == pytest.approx((F @ X).mean())


def test_a_slice_of_a_surface_is_a_curve():
    surface = dataset("x1", X).expand_dims(x2=[0.0, 1.0])
    assert bz.credible_ball(surface.sel(x2=1.0)).radius == radius(X)


def test_unrelated_variables_do_no_harm():
    each = ("chain", "draw")
    others = {
        "nu": (each, np.where(F[..., 0] > 2, np.inf, 1)),
        "tag": (each, F[..., 0].astype(str)),
    }
    draws = dataset("t", X).assign(**others, field=(each, F[..., 1]), model=(each, F[..., 2]))
    assert bz.credible_ball(draws).radius == radius(X)
    assert bz.functional_interval(draws, X).center == pytest.approx(np.trapezoid(F * X, X).mean())


@pytest.mark.parametrize("points", [X, X + 2000, X - 0.35, np.geomspace(1e-9, 1e3, 6)])
@pytest.mark.parametrize(("held", "asked"), [(np.float32, float), (float, np.float32)])
def test_at_allows_for_float32_and_no_more(points, held, asked):
    draws = idata("t", points.astype(held))
    band = bz.credible_band(draws, at=points[[4, 1, 2]].astype(asked))
    np.testing.assert_allclose(band.center, F.mean(axis=(0, 1))[[4, 1, 2]])
    with pytest.raises(ValueError, match="off the draws' grid"):
        bz.credible_band(draws, at=np.array([0.9 * points[0] + 0.1 * points[1]], asked))


@pytest.mark.parametrize(
    "draws",
    [
        F,
        F.reshape(-1, 6),
        F.tolist(),
        xr.DataArray(F),
        dataset()["f"].transpose(),
        dataset()["f"].rename(None),
        dataset().stack(sample=("chain", "draw")),
    ],
    ids=["chains", "rows", "lists", "no dims", "DataArray", "no name", "stacked"],
)
def test_bare_draws(draws):
    assert bz.credible_ball(draws, x=X).radius == radius(X)


def test_what_is_not_draws_is_refused():
    with pytest.raises(ValueError, match=r"\(chain, draw, entry\)"):
        bz.credible_band(X)
    with pytest.raises(ValueError, match="NaN"):
        bz.credible_band(np.ma.masked_greater(F, 3))
    with pytest.raises(TypeError, match="not str"):
        bz.credible_band("fit.nc")
    with pytest.raises(ValueError, match="not 't'"):
        bz.credible_band(F, x="t")


def test_a_cmdstan_run_with_its_divergences():
    from cmdstanpy import CmdStanModel

    code = "parameters { vector[6] f; } model { f ~ std_normal(); }"
    program = CmdStanModel(exe_file=bz.build_stan(code))
    run = program.sample(chains=2, seed=1, show_progress=False)
    assert bz.credible_ball(run, x=X).radius == radius(X, run.stan_variable("f")[None])
    assert bz.functional_interval(run, X, x=X).warnings == ()
    run = program.sample(chains=2, seed=1, step_size=9, adapt_engaged=False, show_progress=False)
    with pytest.warns(bz.SamplingWarning) as caught:
        bz.credible_band(run)
    assert f"diverged {run.draws_pd()['divergent__'].sum():.0f} times" in str(caught[0].message)


def test_predictive_groups():
    groups = {"posterior": dataset("t", X).assign(sigma=(("chain", "draw"), F[..., 0]))}
    groups["posterior_predictive"] = dataset("t", X, "y", 2 * F)
    assert bz.credible_ball(_arviz.container(groups), var_name="y").radius == radius(X, 2 * F)
    groups["predictions"] = dataset("t", 3 * X, "y", F[:, :300])
    both = _arviz.container(groups)
    assert bz.credible_ball(both).radius == radius(X)
    assert bz.credible_ball(both, var_name="predictions/y").radius == radius(3 * X, F[:, :300])
    with pytest.raises(ValueError, match="'posterior_predictive/y', 'predictions/y'"):
        bz.credible_ball(both, var_name="y")


def posterior_of(model):
    return _arviz.groups(bz.fit(model, "eb", seed=0).idata)["posterior"]


def assert_ordinary(draws, name, **options):
    """The band is that of the same numbers from a stranger."""
    band = bz.credible_band(draws, var_name=name, **options)
    plain = bz.credible_band(draws[name].values)
    np.testing.assert_array_equal([band.lower, band.upper], [plain.lower, plain.upper])
    assert band.plot().get_ylabel() == name


def test_the_floor_is_for_our_own_f():
    draws = posterior_of(ZOO["Schrodinger"]())
    assert bz.credible_band(draws, blowup=9).lower.min() == 0
    assert bz.credible_band(draws.isel(draw=slice(500), x=slice(9)), blowup=9).lower.min() == 0
    with xr.set_options(keep_attrs=True):
        assert_ordinary(draws.assign(logf=np.log(draws["f"])), "logf")
        assert_ordinary(draws.assign(f=np.log(draws["f"])), "f")
    draws["f"] -= draws["f"].min()
    assert_ordinary(draws, "f")


@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
def test_the_link_is_for_our_own_f():
    fit = bz.fit(ZOO["Poisson"](), engine="pymc", draws=200, tune=100, chains=1, seed=0)
    draws = _arviz.groups(fit.idata)["posterior"]
    upper = np.exp(bz.credible_band(draws["f"].values).upper)
    for same in draws, draws["f"], draws["f"].rename("eta").rename(x="dose"):
        np.testing.assert_allclose(bz.credible_band(same, scale="response").upper, upper)
    for name in "rate", "f":
        assert_ordinary(draws.assign({name: np.exp(draws["f"])}), name, scale="response")
    with pytest.raises(ValueError, match="cannot be recognised"):
        bz.credible_band(draws.astype("float32"), scale="response")


def test_the_basis_is_for_our_own_coefficients():
    draws = posterior_of(bz.WhiteNoise(OBS, 100, basis=bases.Cosine(half=True)))
    for same in draws, draws["coef"]:
        interval = bz.functional_interval(same, lambda t: 2**0.5 * np.cos(np.pi * t / 2))
        assert interval.center == pytest.approx(draws["coef"].values[..., 0].mean(), rel=1e-3)
    for name in "slope", "coef":
        changed = draws.assign({name: draws["coef"] * draws["index"]})
        ball = bz.credible_ball(changed, var_name=name)
        assert ball.radius == radius(values=changed[name].values)
        with pytest.raises(ValueError, match="name no basis"):
            ball.contains(np.sin)
    with pytest.raises(ValueError, match="name no basis"):
        bz.credible_ball(draws.isel(index=slice(2, None))).contains(np.sin)


def test_our_dates_are_for_our_own_x():
    when = pd.date_range("2021-03-01", periods=30, tz="Asia/Tokyo")
    draws = posterior_of(bz.GPRegression(when, np.sin(np.arange(30.0) ** 2)))
    draws = draws.assign(twice=2 * draws["f"])
    assert bz.credible_band(draws, var_name="twice").x[0] == when[0]
    np.testing.assert_array_equal(bz.credible_band(draws.assign_coords(x=range(200))).x, range(200))
    other = draws.assign(g=(("chain", "draw", "t"), np.tile(F, (1, 2, 1)))).assign_coords(t=X)
    np.testing.assert_array_equal(bz.credible_band(other, var_name="g").x, X)


def test_at_picks_points_of_our_surface():
    draws = posterior_of(ZOO["thin plate"]())
    at = np.column_stack([draws["x1"], draws["x2"]])[[70, 3]]
    center = draws["f"].mean(["chain", "draw"])[[70, 3]]
    np.testing.assert_allclose(bz.credible_band(draws, at=at).center, center)


@pytest.mark.parametrize(
    ("basis", "saved", "old"),
    [
        (bases.Cosine(), {"kind": "cosine", "half": False}, "Cosine"),
        (bases.Sine(half=True), {"kind": "sine", "half": True}, "Sine"),
        (bases.Fourier(), {"kind": "fourier"}, "Fourier"),
        (bases.Wavelets("db2"), {"kind": "wavelets", "name": "db2"}, "Wavelets"),
    ],
)
def test_the_attribute_has_stable_tags_and_format_1_is_read(basis, saved, old):
    x = np.linspace(2, 5, 16)
    fit = bz.fit(bz.WhiteNoise.from_grid(x, 3 + np.sin(x), 0.1, basis=basis), "eb", seed=0)
    draws = _arviz.groups(fit.idata)["posterior"]
    expansion = json.loads(draws.attrs["bnpzoo"])["expansion"]
    assert expansion["basis"] == saved and old not in draws.attrs["bnpzoo"]
    record = {"record": old, "fields": {k: v for k, v in saved.items() if k != "kind"}}
    axis = {"record": "Axis", "fields": {"unit": None, "origin": None, "zone": None}}
    fields = {"record": "Expansion", "fields": expansion | {"basis": record}}
    text = json.dumps([axis, ["x", "y"], fields, 16, "identity"])
    exact = bz.functional_interval(fit, np.cos).value(np.sqrt)
    for form in draws, draws.drop_attrs().assign_attrs(bnpzoo=text):
        assert bz.functional_interval(form, np.cos).value(np.sqrt) == pytest.approx(exact)


@pytest.mark.filterwarnings("ignore::bnpzoo.SamplingWarning")
def test_draws_saved_in_format_1_keep_their_link():
    path = Path(__file__).parent / "saved" / "format1-poisson.nc"
    draws = _arviz.groups(bz.load(path).idata)["posterior"]
    band = bz.credible_band(draws, 0.5, scale="response")
    np.testing.assert_allclose(np.log(band.center), draws["f"].mean(["chain", "draw"]))
