"""The in-interpreter agent, over a pure-Python look-alike of PyCUDA's pool."""

import sys
import textwrap
from pathlib import Path

import pytest

import harness
from python.interpreters import SUPPORTED, interpreter

POOL = """
import device

def mem_alloc(size):
    return PooledDeviceAllocation(device.allocate(size))

class PooledDeviceAllocation:
    def __init__(self, address):
        self.address = address
    def __int__(self):
        return self.address
    def free(self):
        pass

class DeviceMemoryPool:
    def allocate(self, size):
        return mem_alloc(128)
"""
IMPORT_FIRST = "from pycuda import _driver; device.start()"
IMPORT_LATER = "device.start(); from pycuda import _driver"


@pytest.fixture
def run(tmp_path):
    def run(script, options="", pool=POOL, python=sys.executable):
        (tmp_path / "pycuda").mkdir(exist_ok=True)
        (tmp_path / "pycuda" / "_driver.py").write_text(pool)
        (tmp_path / "app.py").write_text("import device\n" + textwrap.dedent(script))
        env = {"PYTHONPATH": str(Path(__file__).parent / "python")}
        return harness.run_on_stand_in([python, tmp_path / "app.py"], options, env)

    return run


def overrun(start=IMPORT_FIRST):
    return f"""
        {start}
        block = _driver.DeviceMemoryPool().allocate(100)
        device.clear(int(block), 100)
        device.clear(int(block), 101)
    """


@pytest.mark.parametrize("version", SUPPORTED)
@pytest.mark.parametrize("start", [IMPORT_FIRST, IMPORT_LATER])
def test_block_has_its_own_bounds_and_stack(run, start, version):
    result = run(overrun(start), python=interpreter(version))
    allocation = result.only("out-of-bounds-write")["allocation"]
    assert allocation["size"] == 100
    assert [frame["line"] for frame in allocation["stack"]] == [4]


def test_import_that_starts_cuda_is_patched_later(run):
    start = "from pycuda import _driver; import colorsys"
    run(overrun(start), pool="import device; device.start()" + POOL).only("out-of-bounds-write")


def test_import_passes_a_finder_that_has_no_find_spec(run):
    script = """
        import sys
        class OldFinder:
            def find_module(self, name, path=None):
                return None
        sys.meta_path.insert(0, OldFinder())
    """
    run(script + overrun(IMPORT_LATER)).only("out-of-bounds-write")


@pytest.mark.parametrize("version", SUPPORTED)
def test_cuda_started_by_a_thread_while_the_main_one_waits(run, version):
    script = """
        import sys, threading, time
        from pycuda import _driver
        def work():
            time.sleep(0.2)  # Until the main thread is waiting.
            plain = _driver.DeviceMemoryPool.allocate
            device.start()
            while sys.version_info < (3, 12) and _driver.DeviceMemoryPool.allocate is plain:
                time.sleep(0.01)
            block = _driver.DeviceMemoryPool().allocate(100)
            device.clear(int(block), 101)
        threading.Thread(target=work).start()
    """
    run(script, python=interpreter(version)).only("out-of-bounds-write")


@pytest.mark.parametrize("release", ["block.free()", "del block"])
def test_block_is_dead_once_returned(run, release):
    script = f"""
        {IMPORT_FIRST}
        block = _driver.DeviceMemoryPool().allocate(100)
        address = int(block)
        {release}
        device.clear(address, 1)
    """
    assert run(script).only("use-after-free")["allocation"]["free_stack"][0]["line"] == 6


def test_off_leaves_the_pool_alone(run):
    run(overrun(), "pools=off").assert_clean()


def test_split_says_what_it_changed(run):
    result = run(overrun(), "pools=split")
    assert result.only("out-of-bounds-write")["allocation"]["size"] == 100
    assert "pool-setting" in result.reasons


@pytest.mark.parametrize("users_own", [None, "bfc"])
def test_split_keeps_a_setting_of_the_users(run, tmp_path, monkeypatch, users_own):
    (tmp_path / "jaxlib").mkdir()
    (tmp_path / "jaxlib" / "xla_client.py").write_text("make_c_api_client = print")
    if users_own:
        monkeypatch.setenv("XLA_PYTHON_CLIENT_ALLOCATOR", users_own)
    script = """
        from jaxlib import xla_client
        device.start()
        xla_client.make_c_api_client("cuda", {"allocator": "bfc"})
    """
    result = run(script, "pools=split")
    assert (users_own or "cuda_async") in result.stdout
    assert ("pool-setting" in result.reasons) == (not users_own)


def test_patched_method_can_be_sent_to_a_worker(run, tmp_path):
    folder = tmp_path / "torch" / "_inductor" / "runtime"
    folder.mkdir(parents=True)
    (tmp_path / "torch" / "__init__.py").touch()
    (folder / "autotune_cache.py").write_text("class AutotuneCache:\n  def save(self): return 1")
    script = """
        import pickle
        from torch._inductor.runtime.autotune_cache import AutotuneCache
        device.start()
        print(pickle.loads(pickle.dumps(AutotuneCache().save))())
    """
    result = run(script)
    result.assert_clean()
    assert result.stdout == "None\n"


def test_unknown_version_is_counted(run):
    result = run(IMPORT_LATER, pool="")
    result.assert_clean()
    assert "framework-version" in result.reasons


def test_nothing_changes_before_cuda_is_used(run):
    script = """
        import sys
        assert not [name for name in sys.modules if "cudaguard" in name]
    """
    result = run(script)
    assert (result.status, result.stderr, result.records) == (0, "", [])
