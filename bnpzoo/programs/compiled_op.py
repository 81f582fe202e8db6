"""PyTensor operations whose value and gradient come from one Numba function."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from .._common import Tensor
from ..gaussian.compiled import check_version, fingerprint

check_version(pytensor)
# The exported `numba_funcify` takes no cache key, so every process would compile each model anew.
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key  # noqa: E402


class LogDensity(Op):
    """`function(*arrays)` returns a scalar, its gradients in the leading inputs, then vectors.

    Far out, where it overflows to NaN or infinity, the scalar is -inf, so samplers reject the step.
    """

    gradients: int
    extras: int = 0
    function: Callable[..., tuple]
    __props__ = ()

    def make_node(self, *inputs: Tensor) -> Apply:
        tensors = [pt.as_tensor(value).astype("float64") for value in inputs]
        slopes = [
            pt.tensor(dtype="float64", shape=(None,) * t.ndim) for t in tensors[: self.gradients]
        ]
        return Apply(
            self, tensors, [pt.dscalar(), *slopes, *(pt.dvector() for _ in range(self.extras))]
        )

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        logp, *rest = type(self).function(*(np.array(value, order="C") for value in inputs))
        for output, result in zip(outputs, (logp if logp < np.inf else -np.inf, *rest)):
            output[0] = np.asarray(result)

    def pullback(self, inputs: list, outputs: list, cotangents: list) -> list:
        if any(not isinstance(c.type, DisconnectedType) for c in cotangents[1:]):
            return [grad_not_implemented(self, k, x) for k, x in enumerate(inputs)]
        slopes = [cotangents[0] * slope for slope in outputs[1 : 1 + self.gradients]]
        return (
            slopes + [grad_not_implemented(self, k, x) for k, x in enumerate(inputs)][len(slopes) :]
        )

    L_op = pullback  # PyTensor 2's name for it


@register_funcify_and_cache_key(LogDensity)
def _for_numba(op: LogDensity, node: Apply, **_: Any) -> tuple[Any, str]:
    function = type(op).function

    @numba.njit
    def call(*inputs: Any) -> tuple:
        results = function(*inputs)
        return (np.asarray(results[0] if results[0] < np.inf else -np.inf),) + results[1:]

    # A kernel's name ends in the fingerprint of its sources.
    return call, f"{function.__qualname__}_{fingerprint(__file__)}"
