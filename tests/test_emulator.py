"""The emulator can fail: each check catches a planted fault, and leaves correct kernels alone."""

import re
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import ml_dtypes
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from tests.emulator import CompileError, KernelError

# Adds up `values`, 256 to a block, through each kind of memory and synchronisation.
TOTAL = """
extern "C" __global__ void total(const int* values, long long size, int* result) {
  __shared__ int staged[64];
  extern __shared__ int warp_sums[];
  int thread = threadIdx.x, sum = 0;
  long long first = (blockIdx.x * 64LL + thread) * 4;
  if (first + 4 <= size) {
    int4 four = *reinterpret_cast<const int4*>(values + first);
    sum = four.x + four.y + four.z + four.w;
  } else {
    for (long long i = first; i < size; i++) sum += values[i];
  }
  staged[thread] = sum;
  __syncthreads();  // staged
  sum = staged[63 - thread];
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (thread % 32 == 0) warp_sums[thread / 32] = sum;
  __syncthreads();  // summed
  if (thread == 0) atomicAdd(result, warp_sums[0] + warp_sums[1]);
}
"""

# fault -> (correct text, faulty text, the report)
FAULTS = {
    "read past the end": ("i < size", "i <= size && i < first + 4", "out-of-bounds read .* of argument 0"),
    "write past the end": (
        "atomicAdd(result,",
        "atomicAdd(result + 1,",
        "out-of-bounds atomic .* argument 2",
    ),
    "small static array": ("staged[64]", "staged[63]", "out-of-bounds"),
    "small dynamic array": ("[thread / 32] =", "[thread / 16] =", "out-of-bounds write .* dynamic shared"),
    "misaligned vector": ("(values + first)", "(values + first + 1)", "misaligned"),
    "no barrier": ("__syncthreads();  // staged", "", "race on shared|uninitialised"),
    "warp barrier only": ("__syncthreads();  // summed", "__syncwarp();", "race on shared|uninitialised"),
    "write after read": (
        "sum = staged[63 - thread];",
        "sum = staged[63 - thread]; staged[thread] = 0;",
        "race",
    ),
    "no atomic": ("atomicAdd(result,", "*result += (", "race on global"),
    "never written": ("if (thread % 32 == 0)", "if (thread == 0)", "uninitialised shared"),
    "early return": ("staged[thread] = sum;", "if (first >= size) return; staged[thread] = sum;", "deadlock"),
    "divergent shuffle": ("sum += __shfl", "if (thread % 32 < step) sum += __shfl", "deadlock"),
    "lane not in mask": ("~0u", "0xffffu", "not in mask"),
    "two barriers": (
        "__syncthreads();  // staged",
        "if (thread & 1) __syncthreads();\nelse __syncthreads();",
        "diverg",
    ),
    "overflow": ("four.x + four.y", "(four.x << 30) + (four.y << 30)", "signed overflow"),
    "wide shift": ("~0u", "(1u << 2 * step) - 1", "shift"),
}


@pytest.fixture
def unlogged(monkeypatch):
    """Keeps faulty kernels from the NVRTC stage."""
    monkeypatch.delenv("GPURAGGED_KERNEL_LOG", raising=False)


def total(values, source=TOTAL):
    result = cp.zeros(1, np.int32)
    blocks = len(values) // 256 + 1
    cp.RawKernel(source, "total")((blocks,), (64,), (values, len(values), result), shared_mem=8)
    return int(result[0])


def run(parameters, body, *args, blocks=1, threads=32, prelude=""):
    source = (
        f'{prelude}\nextern "C" __global__ void probe({parameters}) {{\n  int t = threadIdx.x;\n{body}\n}}'
    )
    cp.RawKernel(source, "probe", options=("--std=c++17",))((blocks,), (threads,), args)


@given(size=st.integers(0, 3000))
def test_a_correct_kernel_raises_no_alarm(emulator, size):
    assert total(cp.arange(size, dtype=np.int32)) == size * (size - 1) // 2


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_in_any_thread_order(emulator, unlogged, fault):
    correct, faulty, report = FAULTS[fault]
    assert TOTAL.count(correct) == 1
    for _ in range(5):
        with pytest.raises(KernelError, match=report):
            total(cp.ones(1002, np.int32), TOTAL.replace(correct, faulty))


@pytest.mark.parametrize(
    "statement",
    ["pairs[t] = make(t);", "use(pairs[t]);", "pairs[t] = {};", "memcpy(pairs, &t, t == 31 ? 252 : 0);"],
)
def test_whole_structs_are_checked(emulator, unlogged, statement):
    prelude = """struct Pair { int a, b; };
      __device__ Pair make(int x) { return {x, x}; }
      __device__ int use(Pair pair) { return pair.a; }"""
    with pytest.raises(KernelError, match=f"(?s)thread 31: out-of-bounds.*{re.escape(statement)}"):
        run("Pair* pairs", statement, cp.zeros(31, np.int64), prelude=prelude)


def test_a_report_quotes_the_line(emulator):
    with pytest.raises(KernelError, match=r"misaligned access\n  line \d+: int4 four"):
        total(cp.ones(300, np.int32)[1:])


def test_a_syntax_error_is_reported(emulator, unlogged):
    with pytest.raises(CompileError, match="INFINITY"):
        run("float* out", "out[t] = INFINITY;", cp.empty(32, np.float32))


@pytest.mark.parametrize(
    ("change", "report"),
    [
        (lambda values: {"values": values.get()}, "a host ndarray"),
        (lambda values: {"values": values[::2]}, "not contiguous"),
        (lambda values: {"values": values.astype(np.float32)}, "an array of float32"),
        (lambda values: {"values": None}, "out-of-bounds read"),
        (lambda values: {"size": np.int32(8)}, "declared as i8, but is int32"),
        (lambda values: {"size": values.sum()}, "no host scalar"),
        (lambda values: {"grid": (0,)}, "empty grid"),
        (lambda values: {"block": (64, 32)}, "too large"),
        (lambda values: {"shared": 48 << 10}, "over the limit"),
    ],
)
def test_a_bad_launch_is_refused(emulator, change, report):
    def launch(values, size=8, grid=(1,), block=(64,), shared=8):
        cp.RawKernel(TOTAL, "total")(grid, block, (values, size, cp.zeros(1, np.int32)), shared_mem=shared)

    values = cp.ones(8, np.int32)
    with pytest.raises(KernelError, match=report):
        launch(**{"values": values} | change(values))


def test_pointers_in_a_struct_are_checked_like_arguments(emulator):
    def copy(source, target):
        fields = np.dtype([("source", np.uintp), ("size", np.int32)], align=True)
        job = np.array([(source.data.ptr, 32)], fields)
        prelude = "struct Job { const char* source; int size; };"
        run(
            "Job job, char* target",
            "if (t < job.size) target[t] = job.source[t];",
            job,
            target,
            prelude=prelude,
        )

    source, target = cp.arange(8.0), cp.empty(4)  # each thread moves one byte of a wider item
    copy(source[4:], target)
    assert target.tolist() == [4, 5, 6, 7]
    with pytest.raises(KernelError, match="out-of-bounds read"):
        copy(source[5:], target)


def test_a_fence_publishes_to_the_last_block(emulator, unlogged):
    body = """
      out[2 + blockIdx.x] = blockIdx.x;
      __threadfence();
      if (atomicAdd(out, 1) == 9) for (int i = 0; i < 10; i++) out[1] += out[2 + i];"""
    out = cp.zeros(12, np.int32)
    run("int* out", body, out, blocks=10, threads=1)
    assert int(out[1]) == 45
    with pytest.raises(KernelError, match="race on global"):
        run("int* out", body.replace("__threadfence();", ""), cp.zeros_like(out), blocks=10, threads=1)


def test_indices_past_32_bits(emulator):
    huge = cp.zeros(2**32 + 32, np.int8)  # untouched pages cost nothing
    run("char* out, long long first", "out[first + t] = 1;", huge, 2**32)
    assert huge[2**32 - 1 :].tolist() == [0] + [1] * 32


def test_launches_from_many_threads(emulator):
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda size: total(cp.ones(size, np.int32)), range(1000, 1040))
    assert list(sums) == list(range(1000, 1040))
    assert emulator.launches == ["total"] * 40
    assert [kernel.source for kernel in emulator.kernels] == [TOTAL]


def test_integer_intrinsics(gpu):
    word, other = 0x89ABCDEF, 0x01234567
    expected = {
        "__shfl_sync(~0u, t, 11, 8)": lambda t: t // 8 * 8 + 3,
        "__shfl_up_sync(~0u, t, 3, 8)": lambda t: t - 3 if t % 8 >= 3 else t,
        "__shfl_down_sync(~0u, 2.0 * t, 3, 16)": lambda t: 2 * (t + 3 if t % 16 < 13 else t),
        "__shfl_xor_sync(~0u, (long long)t << 40, 5) >> 40": lambda t: t ^ 5,
        "__ballot_sync(t < 8 ? 0xffu : ~0xffu, t & 1)": lambda t: 0xAA if t < 8 else 0xAAAAAA00,
        "2 * __any_sync(~0u, t == 3) + __all_sync(~0u, t)": lambda t: 2,
        "__match_any_sync(~0u, t / 4)": lambda t: 15 << t // 4 * 4,
        "__syncthreads_count(t < 5)": lambda t: 5,
        "2 * !!__syncthreads_or(t == 7) + !!__syncthreads_and(t)": lambda t: 2,
        "__popc(t) + 100 * __clz(t)": lambda t: t.bit_count() + 100 * (32 - t.bit_length()),
        "__ffs(t)": lambda t: (t & -t).bit_length(),
        "__brev(t)": lambda t: int(f"{t:032b}"[::-1], 2),
        f"__umulhi({word}u, t)": lambda t: word * t >> 32,
        "__umul64hi(~0ull, t)": lambda t: max(t - 1, 0),
        f"__funnelshift_l({word}u, {other}, t)": lambda t: ((other << 32 | word) << t >> 32) % 2**32,
        f"__funnelshift_r({word}u, {other}, t)": lambda t: ((other << 32 | word) >> t) % 2**32,
        f"__byte_perm({word}u, {other}, 0x0473)": lambda t: 0xEF670189,
        "__float_as_uint(t)": lambda t: int(np.float32(t).view(np.uint32)),
        "__float2int_rz(t * 1e8f)": lambda t: min(t * 10**8, 2**31 - 1),
        "min(t - 5, 3) + max(t, 7u)": lambda t: min(t - 5, 3) + max(t, 7),
    }
    out = cp.empty((len(expected), 32), np.int64)
    run("long long* out", "\n".join(f"out[{32 * i} + t] = {code};" for i, code in enumerate(expected)), out)
    for (code, reference), lanes in zip(expected.items(), out.tolist(), strict=True):
        assert lanes == [reference(t) for t in range(32)], code


def test_atomics(gpu):
    out = cp.asarray([0, 99, 0, 0, 0, 0], np.uint32)
    body = """atomicAdd(out, t); atomicMin(out + 1, t + 3); atomicMax(out + 2, t); atomicOr(out + 3, 1u << t);
      if (atomicCAS(out + 4, 0, 7) == 0) atomicInc(out + 5, 99);"""
    run("unsigned* out", body, out)
    assert out.tolist() == [496, 3, 31, 2**32 - 1, 7, 1]


@pytest.mark.parametrize(("ctype", "dtype", "tolerance"), [("float", "f4", 1e-5), ("double", "f8", 1e-13)])
def test_math_library(gpu, ctype, dtype, tolerance):
    special = scipy.special
    expected = {f"{name}(x)": getattr(np, name) for name in ("exp", "expm1", "log1p", "tanh", "cbrt", "rint")}
    expected |= {f"{name}(x)": getattr(special, name) for name in ("erf", "erfc", "erfinv", "erfcinv")}
    expected |= {
        "lgamma(x)": special.gammaln,
        "erfcx(32 * x)": lambda x: special.erfcx(32 * x),
        "normcdf(x)": special.ndtr,
        "normcdfinv(x)": special.ndtri,
        "cyl_bessel_i0(x)": special.i0,
        "cyl_bessel_i1(x)": special.i1,
        "rsqrt(x)": lambda x: x**-0.5,
        "sinpi(4 * x)": lambda x: np.sin(4 * np.pi * x),
        "cospi(4 * x)": lambda x: np.cos(4 * np.pi * x),
        "pow(x, x)": lambda x: x**x,
        "sizeof(exp(x)) + isnan(log(-x)) + signbit(-x)": lambda x: np.dtype(dtype).itemsize + 2,
    }
    x = (np.arange(32) + 0.5) / 32
    out = cp.empty((len(expected), 32), dtype)
    stores = "\n".join(f"out[{32 * i} + t] = {code};" for i, code in enumerate(expected))
    run(f"const {ctype}* in, {ctype}* out", f"{ctype} x = in[t];\n{stores}", cp.asarray(x, dtype), out)
    for (code, reference), lanes in zip(expected.items(), out.get(), strict=True):
        np.testing.assert_allclose(lanes, reference(x), rtol=tolerance, err_msg=code)


@pytest.mark.parametrize(
    ("header", "ctype", "name", "dtype"),
    [("fp16", "__half", "half", np.float16), ("bf16", "__nv_bfloat16", "bfloat16", ml_dtypes.bfloat16)],
)
def test_16_bit_floats_convert_as_numpy_does(emulator, header, ctype, name, dtype):
    narrow = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = np.random.default_rng(0).integers(0, 2**32, 2**16, np.uint32).view(np.float32)
    wide.view(np.uint32)[::2] &= 0xFFFF9000  # many ties
    outputs = cp.asarray(narrow), cp.asarray(wide)
    body = f"""int i = blockIdx.x * 256 + t;
      float widened = __{name}2float(narrow[i]);
      narrow[i] = __float2{name}(wide[i]);
      wide[i] = widened;"""
    prelude = f"#include <cuda_{header}.h>"
    run(f"{ctype}* narrow, float* wide", body, *outputs, blocks=256, threads=256, prelude=prelude)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(outputs[0].get().astype("f4"), wide.astype(dtype).astype("f4"))
        np.testing.assert_array_equal(outputs[1].get(), narrow.astype("f4"))
