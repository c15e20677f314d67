"""What the stand-in offers of CuPy, beside its ufuncs, dtypes and constants.

To add a name, read its source in CuPy for hidden syncs and for differences from NumPy, then list it here.
Calls are checked against CuPy's own signature and computed by NumPy's function of the same name.
"""


def _names(text):
    return frozenset(text.split())


# These take no array.
CREATION = _names("arange eye full identity linspace ones tri")

# These take device arrays first, and make the host wait for nothing.
SYNC_FREE = _names("""
    full_like ones_like copy ascontiguousarray asfortranarray astype
    reshape ravel transpose moveaxis rollaxis swapaxes expand_dims squeeze atleast_1d atleast_2d
    broadcast_to broadcast_arrays flip roll tile pad diagonal tril triu meshgrid
    concatenate stack hstack vstack column_stack append split array_split
    take take_along_axis where clip around round nan_to_num real imag isclose isposinf isneginf
    sum prod min max amin amax ptp mean var std any all argmin argmax count_nonzero array_equal allclose
    nansum nanprod cumsum cumprod diff
    sort argsort lexsort searchsorted
    matmul dot einsum tensordot outer inner trace
    copyto repeat
""")

# name -> how many times the host waits inside it. `repeat` waits only when its counts are on the device.
HIDDEN_SYNCS = {"nonzero": 1, "flatnonzero": 1, "argwhere": 1, "unique": 1, "compress": 1, "bincount": 2}

# These look only at shapes and dtypes, and return host values.
METADATA = _names("shape ndim size result_type can_cast")

# Array methods that are the function of the same name, with the array first.
METHODS = _names("""
    all any argmax argmin argsort cumprod cumsum diagonal dot max mean min nonzero prod ptp ravel repeat round
    searchsorted squeeze std sum swapaxes take trace var
""")

# Parameters that must be host values: a device scalar there is an error or a hidden sync in CuPy.
HOST_PARAMETERS = _names("""
    shape newshape axis axes axis1 axis2 source destination start stop step num n N M k reps shift pad_width
    indices_or_sections minlength ddof decimals offset
""")

# ufunc -> the dtypes that its `at` method takes
_WIDE_INTEGERS = "int32 int64 uint32 uint64"
SCATTER_DTYPES = {
    "add": _names(f"{_WIDE_INTEGERS} float16 float32 float64"),
    "maximum": _names(f"{_WIDE_INTEGERS} float32 float64"),
    "minimum": _names(f"{_WIDE_INTEGERS} float32 float64"),
    "bitwise_and": _names(_WIDE_INTEGERS),
    "bitwise_or": _names(_WIDE_INTEGERS),
    "bitwise_xor": _names(_WIDE_INTEGERS),
}
