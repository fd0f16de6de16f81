"""Whatever state the cache of compiled code is in, a run gives the same draws."""

import os
import stat
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import ppl
from ppl.codegen import cache, engine

needs_permissions = pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path))
    return cache.folder()


@pytest.fixture
def compilations(monkeypatch):
    made, fetch = [], cache.fetch
    monkeypatch.setattr(cache, "fetch", lambda key, make: fetch(key, lambda: made.append(key) or make()))
    return made


def draws():
    engine._library.cache_clear()  # as in a new process
    model = ppl.compile("m ~ Laplace(0, 1); y ~ Normal(m, 1)", {"y": 1})
    return model.run("gibbs", chains=1, draws=20, warmup=20, seed=1)["m"].tolist()


def test_a_second_run_compiles_nothing(compilations):
    expected, count = draws(), len(compilations)
    assert count and draws() == expected and len(compilations) == count


def test_damaged_code_is_made_again(place, compilations):
    expected, count = draws(), len(compilations)
    for damage in (lambda old: b"", lambda old: old[:-100], lambda old: old[:200] + bytes(50) + old[250:]):
        for path in place.iterdir():
            path.write_bytes(damage(path.read_bytes()))
        compilations.clear()
        assert draws() == expected and len(compilations) == count


def test_code_under_another_name_is_not_used(place):
    cache.fetch("a", lambda: b"code a")
    (first,) = place.iterdir()
    cache.fetch("b", lambda: b"code b")
    (second,) = set(place.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert cache.fetch("b", lambda: b"code b") == b"code b"


@pytest.mark.parametrize("other", [lambda name, features: ("generic", features), lambda name, _: (name, "")])
def test_code_from_another_cpu_is_not_used(other, compilations, monkeypatch):
    name, features = engine.host()
    draws()
    (*_, key), count = compilations, len(compilations)
    monkeypatch.setattr(engine, "host", lambda: other(name, features))
    draws()
    assert len(compilations) == 2 * count and compilations[-1] != key


def test_a_place_that_cannot_be_a_folder_is_passed_over(place):
    place.write_text("mine")
    assert draws() and place.read_text() == "mine"


def test_a_read_only_folder_is_read(place, monkeypatch):
    def refuse(*_, **__):  # modes would not stop root
        raise PermissionError

    cache.fetch("old", lambda: b"stored")
    monkeypatch.setattr(cache.tempfile, "mkstemp", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    assert cache.fetch("old", lambda: b"fresh") == b"stored"
    assert cache.fetch("new", lambda: b"fresh") == b"fresh"


def test_a_failed_write_leaves_no_draft(place):
    cache.fetch("a", lambda: b"code")
    (path,) = place.iterdir()
    path.unlink()
    path.mkdir()
    assert cache.fetch("a", lambda: b"code") == b"code" and list(place.iterdir()) == [path]


@needs_permissions
def test_the_folder_and_its_files_are_private(place):
    cache.fetch("a", lambda: b"code")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (place, *place.iterdir())] == [0o700, 0o600]


@needs_permissions
@pytest.mark.parametrize("pattern", ["ppl-objects", "ppl-objects/*"])
def test_code_that_others_could_have_written_is_not_used(place, pattern):
    cache.fetch("a", lambda: b"stored")
    next(place.parent.glob(pattern)).chmod(0o777)
    assert cache.fetch("a", lambda: b"fresh") == b"fresh"


def test_the_least_recently_used_goes_first(place, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.fetch(key, lambda: bytes(1000))
        os.utime(max(place.iterdir(), key=lambda path: path.stat().st_mtime), (age, age))
    cache.fetch("a", bytes)
    cache.fetch("c", lambda: bytes(1000))
    assert sum(path.stat().st_size for path in place.iterdir()) <= 2500
    assert [len(cache.fetch(key, bytes)) for key in "abc"] == [1000, 0, 1000]


def churn(worker):
    cache.MAX_BYTES = 100_000
    codes = [bytes([(worker + n) % 7]) * 30_000 for n in range(150)]
    return all(cache.fetch(str(code[0]), lambda code=code: code) == code for code in codes)


@pytest.mark.skipif(os.name == "nt", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_that_write_read_and_trim_at_once_get_their_own_code(place):
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        assert all(pool.map(churn, range(3)))
    assert sum(path.stat().st_size for path in place.iterdir()) <= 100_000
