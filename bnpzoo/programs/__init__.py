"""Each model again, for PyMC and for Stan: fast programs, one for each solver, and plain ones."""

from ..solvers.base import Solver
from .fast import FastProgram
from .features import FeatureProgram, NonGaussianProgram, RotatedProgram
from .grouped import GroupedProgram
from .schrodinger import SchrodingerProgram
from .sequence import SequenceProgram, SieveProgram, StudentProgram
from .statespace import StateSpaceProgram
from .sums import MarkovSumProgram

_PROGRAMS: dict[type, type[FastProgram]] = {
    kind.__annotations__["solver"]: kind
    for kind in (
        FeatureProgram,
        GroupedProgram,
        MarkovSumProgram,
        NonGaussianProgram,
        RotatedProgram,
        SchrodingerProgram,
        SequenceProgram,
        SieveProgram,
        StateSpaceProgram,
        StudentProgram,
    )
}


def fast_program(solver: Solver) -> type[FastProgram]:
    return next(_PROGRAMS[kind] for kind in type(solver).__mro__ if kind in _PROGRAMS)
