import random
import shutil
from typing import NamedTuple

import pytest
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace, load_trace
from tokenpace.emulator.timing.profile import Profile, read_profile

from tests.conftest import HOSTILE, ROOT
from tests.tiny import VirtualClock
from tokenpace.store.saved import NotWrittenError, Quota, Store
from tokenpace.ui.saved_items import SavedItems

FORMATS = ROOT / "tests" / "formats"
DAY_S = 86_400


class Shown(NamedTuple):
    key: str
    run: Run | None = None


def profile(number):
    return Profile(ttft_ms=number)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.sqlite"


@pytest.fixture
def clock():
    clock = VirtualClock()
    clock.sleep(100 * DAY_S)
    return clock


@pytest.fixture
def public(path, clock):
    return Store(path, Quota(items_each=3, bytes_each=10**6, bytes_in_all=10**7, days=7), clock)


def test_items_and_last_results_outlive_the_process_and_a_window_finds_its_browser(path):
    run = Run(text=HOSTILE)
    before = SavedItems(Store(path), "browser")
    key = before.add(HOSTILE, [run])
    before.keep_result("compare", Shown(key, run))
    before.store.note_window("window", "browser")

    after = SavedItems(Store(path), window="window")
    assert (after.get(key), after.name(key)) == ([run], HOSTILE)
    assert after.last_result("compare", Shown) == (key, run)
    assert after.last_result("measure", Shown) is None


def test_a_key_never_names_anything_else(path):
    first = Store(path).add("", "Same", profile(1))
    path.unlink()
    store = Store(path)
    second = store.add("", "Same", profile(2))
    with pytest.raises(InputError, match="no longer saved"):
        store.get("", first)
    assert store.add("", "Same", profile(1)) == first != second == store.add("", "Again", profile(2))
    assert sorted(each.name for each in store.listings("").values()) == ["Same", "Same (2)"]
    copy = store.add("", "copy.csv", profile(1), file_name="copy.csv")
    assert (copy != first, store.listings("")[copy].name) == (True, "copy.csv")


def test_a_deleted_run_leaves_no_text_behind(path):
    items = SavedItems(Store(path), "browser")
    run = Run(text="private")
    key = items.add("My private prompt", [run])
    items.keep_result("generate", Shown("", run))
    items.store.delete("browser", key)
    assert key not in items and items.last_result("generate", Shown) is None
    assert b"private" not in path.read_bytes()


def test_in_public_items_belong_to_one_browser_and_expire(public, path, clock):
    owners = Store(path, clock=clock).add("", "The owner's", profile(0))
    key = public.add("first", "Mine", profile(1))
    public.keep_result("first", "compare", b"{}")
    assert not public.listings("second") and public.result("second", "compare") is None
    for refused in (public.get, public.delete, lambda *item: public.rename(*item, "Taken")):
        for other in (key, owners):
            with pytest.raises(InputError, match="no longer saved"):
                refused("second", other)

    clock.sleep(7 * DAY_S + 1)
    assert not public.listings("first") and public.result("first", "compare") is None
    public.add("second", "Later", profile(2))
    assert b"Mine" not in path.read_bytes()
    assert Store(path).get("", owners) == profile(0)


def test_past_the_quota_the_oldest_go_and_the_renamed_go_last(public, clock):
    others = public.add("other", "Theirs", profile(0))
    for number in range(5):
        clock.sleep(1)
        key = public.add("browser", f"Number {number}", profile(number))
        if not number:
            public.rename("browser", key, "Kept")
    assert [each.name for each in public.listings("browser").values()] == ["Number 4", "Number 3", "Kept"]
    assert list(public.listings("other")) == [others]


@pytest.mark.parametrize(("limit", "browsers"), [("bytes_each", "aaa"), ("bytes_in_all", "abc")])
def test_past_a_limit_in_bytes_the_oldest_go(path, clock, limit, browsers):
    roomy = Quota(items_each=9, bytes_each=10**6, bytes_in_all=10**6, days=7)
    store = Store(path, roomy._replace(**{limit: 30_000}), clock)
    keys = []
    for seed, browser in enumerate(browsers):
        clock.sleep(1)
        text = random.Random(seed).randbytes(10_000).hex()  # About 12 kB when compressed.
        keys.append(store.add(browser, "Long", Trace([Run(text=text)], [])))
    assert [key in store.listings(browser) for key, browser in zip(keys, browsers, strict=True)] == [False, True, True]


def test_a_disk_that_refuses_loses_nothing_until_the_process_ends(tmp_path):
    (tmp_path / "file").touch()
    store = Store(tmp_path / "file" / "saved.sqlite")
    trace = Trace([Run(text="Hello")], [])
    with pytest.raises(NotWrittenError, match=r"download it.*TOKENPACE_DATA") as refusal:
        store.add("", "Mine", trace)
    assert store.get("", refusal.value.key) == trace
    assert "Cannot use saved.sqlite" in store.problem()


def test_a_version_1_store_opens_whole(path):
    shutil.copy(FORMATS / "saved-v1.sqlite", path)
    items = SavedItems(Store(path), "browser")
    saved = {each.name: items.get(each.key) for each in items.own()}
    assert saved == {
        "Mine, 雪": read_profile(FORMATS / "profile-v3.json").changed(name="Mine, 雪"),
        "trace-v1.json": load_trace(FORMATS / "trace-v1.json"),
    }
    assert items.last_result("tab", Shown) == Shown("x")
