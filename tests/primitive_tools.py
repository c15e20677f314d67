"""For tests that call a back end's primitives directly."""

import numpy as np

import gpuragged as gr
from gpuragged.dispatch import transfer
from tests.nvrtc import compile_kernel

INT64 = np.dtype("int64")
GUARD = 0xA5  # around each output, and in it beforehand


def splits_of(lengths):
    return np.concatenate([[0], np.cumsum(lengths)]).astype(INT64)


def host(array):
    return transfer(array, "cpu")


def rows_on(device, lengths):
    """Rows from their lengths, or uniform ones from a tuple of their number and length."""
    if isinstance(lengths, tuple):
        return gr.RowPartition.from_uniform_row_length(lengths[1], nrows=lengths[0], device=device)
    return gr.RowPartition.from_row_lengths(transfer(np.asarray(lengths, INT64), device))


def placed(array, device, offset=0):
    """A copy on the device that begins `offset` values into its allocation, as a slice does."""
    flat = np.concatenate([np.zeros(offset, array.dtype), array.reshape(-1)])
    return transfer(flat, device)[offset:].reshape(array.shape)


def written(device, like, write, offset=0):
    """What `write` leaves in an array of the shape and dtype of `like`. It must stay within it."""
    begin = 256 + offset
    whole = transfer(
        np.full((like.size + 2 * begin) * like.itemsize, GUARD, np.uint8).view(like.dtype), device
    )
    write(whole[begin : begin + like.size].reshape(like.shape))
    before, result, after = np.split(host(whole), [begin, begin + like.size])
    assert (before.view(np.uint8) == GUARD).all() and (after.view(np.uint8) == GUARD).all()
    return result.reshape(like.shape)


def assert_same_bytes(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual.reshape(-1).view(np.uint8), expected.reshape(-1).view(np.uint8))


def assert_no_spills(kernels):
    for kernel in kernels:
        compiled = compile_kernel(kernel.source, kernel.name, "sm_90", kernel.options)
        assert compiled.spill_bytes == 0, kernel.name
