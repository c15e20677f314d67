"""ci/gpu, in a small mock checkout with a mock CuPy, sanitizer and benchmark."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FILES = {
    "pyproject.toml": '[project]\ndependencies = ["numpy>=2"]',
    "cupy.py": """
from unittest.mock import Mock
__version__, cuda = "14", Mock()
cuda.runtime.getDeviceProperties.return_value = {"name": b"Mock card"}
cuda.runtime.driverGetVersion.return_value = 13000
""",
    "gpuragged/__init__.py": "",
    "gpuragged/__main__.py": "import pathlib, sys; pathlib.Path(sys.argv[-1]).write_text('[]')",
    "tests/conftest.py": "def pytest_addoption(parser): parser.addoption('--backend')",
    "tests/test_kernel.py": """
def test_on_cuda(request): assert request.config.getoption('backend') == 'cuda'
def test_without_a_device(): assert False
""",
    "bin/compute-sanitizer": "#!/bin/sh\nexit 0",
}


@pytest.fixture
def checkout(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bin/compute-sanitizer").chmod(0o755)
    (tmp_path / "ci").mkdir()
    shutil.copy(ROOT / "ci/gpu", tmp_path / "ci")
    return tmp_path


def run(checkout, *args):
    environment = os.environ | {
        "PATH": f"{checkout / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "xdist.plugin",
        "PYTEST_XDIST_AUTO_NUM_WORKERS": "0",
    }
    command = [sys.executable, "ci/gpu", "out", *args]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def result_of(checkout, stage):
    return json.loads((checkout / f"out/{stage}-result.json").read_text())


def test_every_stage_reports_with_the_cards_name(checkout):
    assert run(checkout).returncode == 0
    for stage in ("tests", "sanitizer", "bench"):
        result = result_of(checkout, stage)
        assert (result["outcome"], result["card"]) == ("passed", "Mock card")
    assert result_of(checkout, "tests")["counts"]["tests"] == 1
    assert (checkout / "out/bench.json").exists()
    assert len(list((checkout / "out").iterdir())) <= 8


def test_a_failure_fails_the_run_but_later_stages_go_on(checkout):
    (checkout / "tests/test_kernel.py").write_text("def test_wrong_on_cuda(): assert False")
    (checkout / "bin/compute-sanitizer").write_text('#!/bin/sh\ncase "$*" in *racecheck*) exit 1;; esac')
    assert run(checkout).returncode == 1
    assert result_of(checkout, "tests")["failed"] == ["tests.test_kernel::test_wrong_on_cuda"]
    outcomes = [result_of(checkout, stage)["outcome"] for stage in ("tests", "sanitizer", "bench")]
    assert outcomes == ["failed", "failed", "passed"]


def test_a_stage_that_overruns_is_stopped(checkout):
    (checkout / "gpuragged/__main__.py").write_text("import time; time.sleep(600)")
    assert run(checkout, "bench", "--seconds", "0.5").returncode == 1
    assert result_of(checkout, "bench")["outcome"] == "timed out"
    assert not (checkout / "out/tests-result.json").exists()


def test_tests_that_overrun_still_report_those_that_ran(checkout):
    (checkout / "tests/test_kernel.py").write_text(
        "import time\ndef test_wrong_on_cuda(): assert False\ndef test_slow_on_cuda(): time.sleep(600)"
    )
    assert run(checkout, "tests", "--seconds", "8").returncode == 1
    assert result_of(checkout, "tests")["failed"] == ["tests.test_kernel::test_wrong_on_cuda"]


def test_the_sanitized_files_exist():
    assert all((ROOT / file).exists() for file in runpy.run_path(str(ROOT / "ci/gpu"))["SANITIZED"])


def test_without_a_gpu_nothing_runs(checkout):
    (checkout / "cupy.py").write_text("raise RuntimeError('no driver')")
    finished = run(checkout)
    assert finished.returncode == 2
    assert "needs an NVIDIA GPU" in finished.stderr and "no driver" in finished.stderr
    assert not (checkout / "out").exists()


def test_a_missing_package_is_named_and_can_come_as_a_wheel(checkout):
    pytest.importorskip("pip")
    (checkout / "pyproject.toml").write_text('[project]\ndependencies = ["numpy>=2", "mock_need>=1"]')
    finished = run(checkout, "bench")
    assert finished.returncode == 2
    assert "required packages are missing: mock_need\n" in finished.stderr

    (checkout / "wheels").mkdir()
    with zipfile.ZipFile(checkout / "wheels/mock_need-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mock_need.py", "")
        wheel.writestr("mock_need-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mock_need\nVersion: 1")
        wheel.writestr("mock_need-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("mock_need-1.dist-info/RECORD", "")
    assert run(checkout, "--wheels", "wheels", "bench").returncode == 0
