"""`coverage_study`: how often do the sets hold the truth, over fresh data?"""

import warnings
from collections.abc import Mapping
from itertools import product
from typing import Any

from .. import problems as catalogue
from ..data.inputs import check_level, one_of, positive, whole
from ..planning.support import BAYES
from ..problems import RegressionProblem, SequenceProblem
from . import designs, journal, runner
from .coverage_table import summarise
from .replication import CURVE_METHODS, CURVE_SETS, SEQUENCE_SETS, Replication


def _problems(given: Any) -> dict[str, Any]:
    suite = {"suite": catalogue.SUITE}
    items = [item for p in runner.listed("problems", given) for item in suite.get(p, [p])]
    found = [catalogue.get(p) if isinstance(p, str) else p for p in items]
    if {type(p) for p in found} not in ({RegressionProblem}, {SequenceProblem}):
        raise ValueError(
            "problems must be names or entries of bnpzoo.problems, and either all regression or "
            "all sequence problems; give a truth of your own as truth="
        )
    if len({p.name for p in found}) < len(set(found)):
        raise ValueError("two different problems have the same name")
    return {p.name: p for p in found}


def _specs(kind: str, given: Any, allowed: Any, default: str) -> dict[str, Any]:
    """Methods or sets, as label -> a function, or options in which `kind` is a name."""
    if not isinstance(given, Mapping):
        items = runner.listed(f"{kind}s", default if given is None else given)
        given = {getattr(item, "__name__", item): item for item in items}
        if len(given) < len(items) or not all(isinstance(label, str) for label in given):
            raise ValueError(f"give these {kind}s as a dict, so that each has a label of its own")
    specs = {}
    for label in runner.listed(f"{kind}s", given):
        spec = given[label]
        if not callable(spec):
            spec = {kind: default} | (dict(spec) if isinstance(spec, Mapping) else {kind: spec})
            one_of(kind, spec[kind], allowed)
        specs[str(label)] = spec
    return specs


def coverage_study(
    problems: Any = None,
    n: Any = None,
    methods: Any = None,
    sets: Any = None,
    *,
    x: Any = None,
    truth: Any = None,
    noise: Any = None,
    at: Any = None,
    replications: int = 200,
    level: float = 0.95,
    deriv: int = 0,
    fresh_x: bool = False,
    seed: int = 0,
    path: runner.Path = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Any:
    """Coverage, size and error by problem, n, method and set, as an xarray Dataset.

    `problems` are from `bnpzoo.problems`. For a design of your own, give instead `x`, `truth` (a
    function, or its values at x) and `noise` (an sd, one for each x, or a function of a Generator).

    `methods` and `sets` are names, or dicts from a label to options or to a function; see
    docs/studies.md. A problem's x is drawn once for each n, or with `fresh_x` for each replication.

    With `path`, each result is saved as it arrives, and the same call resumes the study. It runs
    on `workers` local processes (by default one for each core), or on a Dask `client`.
    """
    level, deriv, seed = check_level(level), whole("deriv", deriv, 0, 2), whole("seed", seed, 0)
    if any(value is not None for value in (x, truth, noise, at)):
        if problems is not None or n is not None or fresh_x:
            raise ValueError("x=, truth=, noise= and at= replace problems, n and fresh_x")
        design = designs.own(x, truth, noise, at, deriv)
        named, n, data = {"own": design}, len(design.x), journal.Fingerprint(design.numbers)
    elif problems is None:
        raise ValueError('name some problems, such as "wahba2", or give x=, truth= and noise=')
    else:
        named = _problems(problems)
        listed = [name if catalogue.CATALOGUE.get(name) is p else p for name, p in named.items()]
        data = journal.Fingerprint(listed)
    if isinstance(next(iter(named.values())), SequenceProblem):
        if deriv or fresh_x:
            raise ValueError("deriv= and fresh_x= apply only to regression problems")
        sizes = [positive("n", v) for v in runner.listed("n", (1e3, 1e4, 1e5) if n is None else n)]
        methods = _specs("method", methods, BAYES, "eb")
        sets = _specs("set", sets, SEQUENCE_SETS, "credible_ball")
    else:
        counts = [positive("n", v) for v in runner.listed("n", 200 if n is None else n)]
        sizes = [whole("n", v if v % 1 else int(v), 2) for v in counts]
        methods = _specs("method", methods, CURVE_METHODS, "smooth")
        units = {m.get("time_unit") for m in methods.values() if not callable(m)}
        if deriv and units - {None, "day"}:
            raise ValueError(
                "the truth's derivative is per day, so deriv= takes no other time_unit"
            )
        usual = all(not callable(m) and m["method"] == "smooth" for m in methods.values())
        sets = _specs("set", sets, CURVE_SETS, "confidence_band" if usual else "credible_band")
    settings: dict[str, Any] = {
        "problems": list(named),
        "n": sorted(sizes),
        "methods": list(methods),
        "sets": list(sets),
        "replications": whole("replications", replications, 1),
        "level": level,
        "deriv": deriv,
        "fresh_x": bool(fresh_x),
        "seed": seed,
        "data": data,
        "options": journal.Fingerprint([methods, sets]),
    }
    cells = list(product(named, settings["n"], methods))
    # In this order, a study that is cut short has about as many replications in every cell.
    tasks = [(*cell, number) for number in range(replications) for cell in cells]
    work = Replication(named, methods, sets, level, deriv, seed, bool(fresh_x))
    functions = any(map(callable, [*methods.values(), *sets.values()])) or any(
        catalogue.CATALOGUE.get(name) is not p for name, p in named.items()
    )
    where = runner.Where(path, workers, client, progress)
    results = runner.run(
        "coverage", settings, work, tasks, where, lambda t: functions and t[-1] < 2
    )
    result = summarise(settings, results)
    failures, cause = int(result["failures"].sum()), result.attrs["first_failure"]
    if failures == result["replications"].sum():
        raise ValueError(f"no set could be built: {cause}")
    if failures:
        message = f"{failures} sets could not be built, and count as misses. The first: {cause}"
        warnings.warn(message, stacklevel=2)
    return result
