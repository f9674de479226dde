from functools import singledispatch
from typing import NamedTuple

from bayesmodels.numerics.compiled import inner
from bayesmodels.numerics.kernels import compiled_kernel, implements
from bayesmodels.numerics.numba_internals import _reached


class Square(NamedTuple):
    side: float


class Cube(NamedTuple):
    side: float


@singledispatch
def volume(shape): ...


@implements(volume, Square)
@inner
def _(shape):
    return shape.side**2


@implements(volume, Cube)
@inner
def _(shape):
    return shape.side**3


@compiled_kernel(cache=False)
def doubled(shape):
    return 2 * volume(shape)


def test_a_kernel_calls_the_version_for_its_arguments_class():
    assert [doubled(Square(3.0)), doubled(Cube(3.0))] == [18, 54]


def test_the_cache_key_covers_every_version():
    sources = [each for each in _reached(doubled.py_func, set()) if isinstance(each, tuple)]
    assert sources.count(volume.registry[Cube].py_func.made_from) == 2
