"""Each solver's density again, for PyMC and for Stan."""

from ..solvers.base import Solver
from .base import Program
from .features import FeatureProgram, NonGaussianProgram, RotatedProgram
from .grouped import GroupedProgram
from .schrodinger import SchrodingerProgram
from .sequence import SequenceProgram, SieveProgram, StudentProgram
from .statespace import StateSpaceProgram

_PROGRAMS: dict[type, type[Program]] = {
    kind.__annotations__["solver"]: kind
    for kind in (
        FeatureProgram,
        GroupedProgram,
        NonGaussianProgram,
        RotatedProgram,
        SchrodingerProgram,
        SequenceProgram,
        SieveProgram,
        StateSpaceProgram,
        StudentProgram,
    )
}


def program_for(solver: Solver) -> Program:
    return next(_PROGRAMS[kind] for kind in type(solver).__mro__ if kind in _PROGRAMS)(solver)
