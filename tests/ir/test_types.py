import copy
import itertools
import json
import pickle

import numpy as np
import pytest

from vyrelab.errors import InputError, InputTypeError
from vyrelab.ir.promotion import PYTHON_TYPES, MixedSigns, common_type, narrowed, required_type
from vyrelab.ir.types import BASIC, BOOL, DTYPES, F32, I32, U32, type_named

SCALARS = list(DTYPES.values())

NAMED = {"f32": F32, "i32": I32, "u32": U32, "bool": BOOL, "f32x4": F32.vector, "boolx4": BOOL.vector}


@pytest.mark.parametrize(("name", "dtype"), NAMED.items())
def test_a_type_stands_for_its_name(name, dtype):
    assert dtype == name
    assert hash(dtype) == hash(name)
    assert json.dumps({dtype: dtype}) == json.dumps({name: name})
    assert type_named(name) is dtype


@pytest.mark.parametrize("dtype", NAMED.values())
def test_a_copy_is_the_same_record(dtype):
    assert pickle.loads(pickle.dumps(dtype)) is dtype
    assert copy.deepcopy(dtype) is dtype


@pytest.mark.parametrize("dtype", SCALARS)
def test_sizes_are_numpys_for_the_storage(dtype):
    assert dtype.size == (4 if dtype is BOOL else dtype.numpy.itemsize)
    assert (dtype.vector.size, dtype.vector.scalar) == (4 * dtype.size, dtype)


@pytest.mark.parametrize(("a", "b"), list(itertools.product(sorted(BASIC), repeat=2)))
def test_a_kernels_operands_meet_in_numpys_type_at_32_bits(a, b):
    expected = np.result_type(a.numpy, b.numpy)
    if expected == np.int64:
        with pytest.raises(MixedSigns):
            common_type([a.numpy, b.numpy])
    else:
        assert common_type([a.numpy, b.numpy]).numpy == (np.float32 if expected == np.float64 else expected)


@pytest.mark.parametrize("number", [True, 1, 1.0], ids=repr)
@pytest.mark.parametrize("dtype", sorted(BASIC))
def test_a_python_number_is_weak_as_in_numpy(dtype, number):
    expected = np.result_type(dtype.numpy, number).name.replace("64", "32")
    assert common_type([dtype.numpy], weak=[PYTHON_TYPES[type(number)]]).numpy == expected


def test_only_float64_runs_as_another_type_and_only_by_default():
    given = np.float64, np.int64, np.uint8, np.float16, ">f4"
    assert [required_type(np.dtype(each), False, "x") for each in given] == ["f32", "i64", "u8", "f16", "f32"]
    assert required_type(np.dtype(float), True, "x") == "f64"
    with pytest.raises(InputTypeError, match="complex64"):
        required_type(np.dtype(np.complex64), True, "x")


def test_wide_integers_must_fit():
    assert narrowed(np.array([-(2**31), 2**31 - 1], np.int64), I32, "x").dtype == np.int32
    with pytest.raises(InputError, match="2147483648"):
        narrowed(np.array([2**31], np.int64), I32, "x")
