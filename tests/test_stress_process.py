"""Caches that fail, many processes, forks, signals and exits. Each case runs in a new process."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support import DEVICE

from cltensor._runtime import disk_cache

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork() and signals")

#: Turns a hang into a failure.
SECONDS = 240
COMPUTE = "print(int(ct.sum(ct.arange(1000, dtype=ct.int32) * 2)))"
#: `work` queues products without waiting.
BUSY = """
    import os, sys, threading
    a = ct.asarray([[1.0] * 300] * 300, dtype=ct.float32)
    def work(count):
        for _ in range(count):
            ct.evaluate(a @ a)
    work(1)
    ct.synchronize()
"""


def start(*pieces, before="", **variables):
    code = "\n".join(map(textwrap.dedent, [before, "import cltensor as ct", *pieces]))
    return subprocess.Popen(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-u", "-c", code],
        env=os.environ | {"CLTENSOR_DEVICE": str(DEVICE.index)} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """What `process` prints. It must end well, and in silence."""
    try:
        output, errors = process.communicate(timeout=SECONDS)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output.split()


@pytest.fixture
def caches(tmp_path, monkeypatch):
    """An empty folder in which new processes keep every cache."""
    for name in ("CLTENSOR_CACHE_DIR", "POCL_CACHE_DIR", "PYOPENCL_NO_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    return tmp_path / "caches"


def test_eight_processes_start_on_one_cold_cache(caches):
    processes = [start(COMPUTE) for _ in range(8)]
    assert [output_of(process) for process in processes] == [["999000"]] * 8
    assert output_of(start(COMPUTE)) == ["999000"]


def test_damaged_cache_files_are_passed_over(caches):
    assert output_of(start(COMPUTE)) == ["999000"]
    files = [*caches.glob("cltensor/*"), *caches.glob("pytools/*")]
    assert files
    for damage in (lambda data: data[: len(data) // 2], lambda data: data[:99] + data[:98:-1]):
        for file in files:
            file.write_bytes(damage(file.read_bytes()))
        assert output_of(start(COMPUTE)) == ["999000"]


def test_a_cache_folder_that_cannot_be_written(caches, tmp_path):
    if os.geteuid():
        caches.mkdir(0o500)
    else:  # Permissions do not stop root, but a file in the way does.
        caches.touch()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    assert output_of(start(COMPUTE, TMPDIR=str(temporary))) == ["999000"]
    assert not list(temporary.glob("cltensor*"))


def test_a_disk_that_fills_up(caches):
    # Only the library's own writes can be stopped here: PoCL cannot compile without any disk.
    fill = """
        import resource, signal
        from cltensor._runtime import disk_cache
        def when_full(function):
            def call(*arguments):
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # A full disk sends no signal.
                limits = resource.getrlimit(resource.RLIMIT_FSIZE)
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
                try:
                    return function(*arguments)
                finally:
                    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            return call
        disk_cache._save = when_full(disk_cache._save)
        disk_cache.despite_pyopencl_cache = when_full(disk_cache.despite_pyopencl_cache)
    """
    assert output_of(start(fill, COMPUTE)) == ["999000"]
    assert not list(caches.glob("cltensor/*"))


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_a_saved_binary_is_used_and_a_damaged_one_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CLTENSOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(disk_cache, "has_src_build_cache", lambda device: False)
    saves, save = [], disk_cache._save
    monkeypatch.setattr(disk_cache, "_save", lambda *given: saves.append(save(*given)))

    def saves_after_building():
        source = "kernel void one(global int *x) { *x = 1; }"
        assert disk_cache.build_program(DEVICE.context, DEVICE.handle, source, []).all_kernels()
        return len(saves)

    assert [saves_after_building(), saves_after_building()] == [1, 1]
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert [saves_after_building(), saves_after_building()] == [2, 2]


def test_trimming_deletes_the_oldest_programs_and_nothing_else(tmp_path):
    names = ["notes.txt", "b" * 64, "c" * 64, "a" * 64]
    for age, name in enumerate(reversed(names)):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    disk_cache.trim(tmp_path, 250)
    assert {path.name for path in tmp_path.iterdir()} == {*names} - {"b" * 64}


def test_a_forked_child_is_told_to_spawn_whatever_its_parent_was_doing():
    code = """
        import signal
        from cltensor._runtime.device import lock
        pending = a + 1
        is_holding, may_go = threading.Event(), threading.Event()
        def hold():
            with lock:
                work(20)
                is_holding.set()
                may_go.wait()
        threading.Thread(target=hold).start()
        is_holding.wait()
        if os.fork() == 0:
            signal.alarm(30)
            for use in [
                a.numpy, pending.numpy, ct.synchronize, ct.memory_stats, lambda: work(1),
                lambda: ct.asarray([1, 2]), lambda: ct.sort(a), lambda: a.__setitem__(0, 1),
                lambda: ct.arange(3, device=a.device.traits.kind).tolist(),
            ]:
                try:
                    use()
                except ct.DeviceError as error:
                    print("spawn" in str(error))
            sys.exit()
        may_go.set()
        print(os.wait()[1], pending[0, 0].item())
    """
    assert output_of(start(BUSY, code)) == ["True"] * 9 + ["0", "2.0"]


def test_a_fork_before_any_use_is_harmless():
    code = "import os\nif os.fork(): os.wait()"
    assert output_of(start(code, COMPUTE)) == ["999000"] * 2


@pytest.mark.parametrize(
    "ending",
    [
        "work(30); ct.evaluate(ct.tanh(a) * a)",
        """
        has_begun = threading.Event()
        def read():
            while True:
                (a @ a).numpy()
                has_begun.set()
        threading.Thread(target=read, daemon=True).start()
        has_begun.wait()
        """,
    ],
    ids=["launches", "daemon"],
)
def test_exit_with_work_in_flight(ending):
    assert output_of(start(BUSY, ending, "print('done')")) == ["done"]


def test_exit_handlers_can_still_compute_on_any_thread():
    register = """
        import atexit, threading
        may_go = threading.Event()
        atexit.register(lambda: (may_go.set(), thread.join()))
    """
    code = f"""
        ct.devices()
        thread = threading.Thread(target=lambda: may_go.wait() and {COMPUTE}, daemon=True)
        thread.start()
    """
    assert output_of(start(code, before=register)) == ["999000"]


def test_ctrl_c_leaves_whole_tensors_and_a_working_device():
    code = """
        x = ct.asarray([[0] * 300] * 300)
        def step():
            x[1:] += 1
            work(1)
        step()
        for _ in range(5):
            try:
                print("ready")
                while True:
                    step()
            except KeyboardInterrupt:
                assert ct.unique_values(x[1:]).size == 1 and (a @ a)[0, 0].item() == 300
        print("ready")
        work(10**9)
    """
    # A shell starts background jobs with the signal ignored.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with start(BUSY, code, before=heed) as process:
        try:
            for _ in range(6):
                assert process.stdout.readline() == "ready\n", process.stderr.read()
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.05)
                process.send_signal(signal.SIGINT)
            assert process.wait(SECONDS) == -signal.SIGINT
            assert process.stderr.read().endswith("KeyboardInterrupt\n")
        finally:
            process.kill()
