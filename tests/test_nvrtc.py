"""The NVRTC stage reports what a kernel costs, and fails when it should."""

import cupy as cp
import pytest

from tests import nvrtc

COPY = """
extern "C" __global__ void copy(const float4* in, float* out) {
  float4 four = *in;
  *out = four.x * four.y * four.z * four.w;
}
"""
CROWDED = """
extern "C" __global__ void __launch_bounds__(1024, 2) crowded(float* data) {
  float held[64];
  #pragma unroll
  for (int i = 0; i < 64; i++) held[i] = data[i * 1024 + threadIdx.x];
  __syncthreads();
  #pragma unroll
  for (int i = 0; i < 64; i++) data[i * 1024 + (threadIdx.x ^ 1)] = held[i];
}
"""
# g++ has this extension, and NVRTC does not.
HOST_ONLY = 'extern "C" __global__ void sized(int* out) { int items[*out]; items[0] = 1; *out = items[0]; }'


def test_widths_and_registers_are_read():
    compiled = nvrtc.compile_kernel(COPY, "copy", "sm_90")
    assert (compiled.load_widths, compiled.store_widths) == ({16}, {4})
    assert (compiled.spill_bytes, compiled.stack_bytes) == (0, 0)
    assert 4 <= compiled.registers <= 32


def test_spills_are_seen():
    compiled = nvrtc.compile_kernel(CROWDED, "crowded", "sm_80")
    assert compiled.spill_bytes > 0
    assert compiled.stack_bytes > 0


def test_a_wrong_name_is_an_error():
    with pytest.raises(nvrtc.CompileError, match="no extern"):
        nvrtc.compile_kernel(COPY, "cop", "sm_80")


def test_an_answer_is_kept_for_its_own_source_and_architecture(tmp_path, monkeypatch):
    monkeypatch.setenv("GPURAGGED_KERNEL_LOG", str(tmp_path))
    first = nvrtc.compile_kernel(COPY, "copy", "sm_80")
    assert ".target sm_90" in nvrtc.compile_kernel(COPY, "copy", "sm_90").ptx
    assert nvrtc.compile_kernel(COPY.replace("*", "*  "), "copy", "sm_80").load_widths == {16}
    assert len(list(tmp_path.iterdir())) == 3
    monkeypatch.delattr(nvrtc, "_compile")
    assert nvrtc.compile_kernel(COPY, "copy", "sm_80") == first


def exit_code(folder):
    with pytest.raises(SystemExit) as raised:
        nvrtc.main([str(folder)])
    return raised.value.code


def test_an_empty_log_fails(tmp_path):
    assert "No kernels" in exit_code(tmp_path)


def test_logged_kernels_are_compiled(emulator, tmp_path, monkeypatch, capsys):
    cp.RawKernel(COPY, "copy").compile()  # it is logged even when it comes from the cache
    monkeypatch.setenv("GPURAGGED_KERNEL_LOG", str(tmp_path))
    for _ in range(2):
        cp.RawKernel(COPY, "copy").compile()
    assert exit_code(tmp_path) == 0
    assert "1 kernels for sm_80 and sm_90, 0 failures" in capsys.readouterr().out

    cp.RawKernel(HOST_ONLY, "sized").compile()
    assert exit_code(tmp_path) == 1
    assert "2 kernels for sm_80 and sm_90, 2 failures" in capsys.readouterr().out
