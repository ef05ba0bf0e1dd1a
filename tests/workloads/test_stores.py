import errno
import mmap
import multiprocessing
import os
import pickle
import random
import re
import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage import kernel_cache
from seatrial_workloads.storage.folder_store import FolderStore, clear_folder
from seatrial_workloads.storage.locations import check_location, contains
from seatrial_workloads.storage.problems import escaped_from, storage_errors
from seatrial_workloads.storage.s3_store import PART_BYTES, S3Store, clear_prefix
from seatrial_workloads.storage.store import StorageError
from tests.faults.network import SmallDisk
from tests.object_store import ObjectStore

MIB = 1 << 20


def problem_of(work, *arguments):
    with pytest.raises(StorageError) as caught:
        work(*arguments)
    return caught.value.problem


@pytest.fixture(scope="module")
def running_server():
    with ObjectStore() as server:
        yield server


@pytest.fixture
def server(running_server, monkeypatch):
    for name, value in running_server.environment.items():
        monkeypatch.setenv(name, value)
    return running_server


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return FolderStore(tmp_path / "place", tmp_path)
    return S3Store(f"{request.getfixturevalue('server').location}/{tmp_path.name}")


@pytest.fixture
def disk(tmp_path):
    disk = SmallDisk(tmp_path / "disk")
    if not disk.real:
        pytest.skip("mounting a small disk takes root")
    yield disk
    disk.close()


@pytest.mark.parametrize(
    ("text", "spelling"),
    [("//mnt/./a b//", "/mnt/a b"), ("/", "/"), ("S3://bucket/a//b/", "s3://bucket/a/b")],
)
def test_a_location_has_one_spelling(text, spelling):
    assert check_location(text) == spelling


@pytest.mark.parametrize(
    "text",
    [
        *("", "hush", "~/hush", "/a/../hush", "/hush\n", "/hush\0", "/hush" * 200, "s3://", "s3:///hush"),
        *("s3://key:hush@bucket", "s3://key:hush/more@bucket", "s3://bucket?key=hush", "https://a:hush@b/c"),
    ],
)
def test_a_bad_location_is_refused_and_not_repeated(text):
    with pytest.raises(InputError) as caught:
        check_location(text)
    assert "hush" not in str(caught.value)


@given(*[st.lists(st.sampled_from(["a", "ab", "b", ".", ""]), max_size=4)] * 2)
def test_containment_goes_by_whole_parts(root, location):
    for start in ("/", "s3://bucket/"):
        outer, inner = (check_location(start + "/".join(parts)) for parts in (root, location))
        outer_parts, inner_parts = ([p for p in parts if p.strip(".")] for parts in (root, location))
        assert contains(outer, inner) == (inner_parts[: len(outer_parts)] == outer_parts)
        assert check_location(inner) == inner


def test_a_store_gives_back_what_it_took_and_replaces_nothing(store):
    content, buffer, signs = random.Random(1).randbytes(PART_BYTES + 3 * MIB + 5), bytearray(MIB), []

    def through_one_buffer():
        for offset in range(0, len(content), MIB):
            piece = content[offset : offset + MIB]
            buffer[: len(piece)] = piece
            yield memoryview(buffer)[: len(piece)]

    store.watch_writes(lambda: signs.append(1))
    store.write("large", through_one_buffer())
    store.write("small", [b"abc", b"def"], sync=False)

    assert len(signs) > 10
    chunks = list(store.chunks("large", 5 * MIB))
    assert [len(chunk) for chunk in chunks] == [5 * MIB, 5 * MIB, MIB + 5] and b"".join(chunks) == content
    assert store.read("large", PART_BYTES - 2, 4) == content[PART_BYTES - 2 : PART_BYTES + 2]
    spans = [(0, None), (4, None), (4, 9), (9, 1), (1, 0)]
    assert [store.read("small", *span) for span in spans] == [b"abcdef", b"ef", b"ef", b"", b""]
    assert problem_of(store.write, "small", [b"other"]) is Problem.IO_ERROR
    assert pickle.loads(pickle.dumps(store)).read("small") == b"abcdef"
    child = multiprocessing.get_context("fork").Process(target=store.remove, args=("small",))
    child.start()
    child.join()
    assert problem_of(store.read, "small") is Problem.MISSING
    with pytest.raises(ValueError, match="plain name"):
        store.write("../small", [b""])


def test_a_missing_location_is_not_created_and_a_place_is_not_shared(tmp_path):
    assert problem_of(FolderStore, tmp_path / "unmounted/place", tmp_path) is Problem.MISSING
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "place").mkdir()
    assert problem_of(FolderStore, tmp_path / "place", tmp_path) is Problem.IO_ERROR


def test_links_may_lead_to_the_allowed_folder_but_not_out_of_it(tmp_path):
    for name in ("allowed", "allowed-not"):
        (tmp_path / name).mkdir()
    (root := tmp_path / "alias").symlink_to(tmp_path / "allowed")
    (root / "out").symlink_to(tmp_path / "allowed-not")

    assert problem_of(FolderStore, root / "out/place", root) is Problem.NOT_ALLOWED
    store = FolderStore(root / "place", root)
    (root / "place").rename(root / "moved")
    (root / "place").symlink_to(tmp_path / "allowed-not")
    store.write("data", [b"ours"])

    assert list((tmp_path / "allowed-not").iterdir()) == []
    (theirs := tmp_path / "allowed-not/theirs.seatrial").touch()
    assert clear_folder(root / "place", root) == 1
    assert theirs.exists()


def test_cleaning_a_folder_leaves_what_others_put_there(tmp_path):
    store = FolderStore(place := tmp_path / "place", tmp_path)
    store.write("data", [b"ours"])
    (place / "notes.txt").write_text("theirs")
    (place / "link.seatrial").symlink_to(place / "notes.txt")

    assert clear_folder(place, tmp_path) == 2
    assert sorted(path.name for path in place.iterdir()) == ["link.seatrial", "notes.txt"]
    for path in place.iterdir():
        path.unlink()
    assert clear_folder(place, tmp_path) == 0
    assert not place.exists()


def test_workers_that_each_found_room_stop_at_the_reserve(disk):
    first, second = (FolderStore(disk.folder / name, disk.folder) for name in ("first", "second"))
    assert problem_of(first.require_space, 95 * MIB) is Problem.FULL
    assert problem_of(first.require_space, 0, 10**10) is Problem.FULL
    for store in (first, second):
        store.require_space(60 * MIB)

    first.write("data", [bytes(MIB)] * 60)
    with pytest.raises(StorageError, match="fell to the reserve"):
        second.write("data", [bytes(MIB)] * 60)

    status = os.statvfs(disk.folder)
    assert 0.05 <= status.f_bavail / status.f_blocks < 0.07
    assert "tmpfs" in first.forget("data")


def test_forgetting_is_verified(tmp_path):
    store = FolderStore(tmp_path / "place", tmp_path)
    if kernel_cache.other_cache(store.file_system, []):
        pytest.skip(f"the temporary folder is on {store.file_system}")
    store.write("data", [b"x" * MIB], sync=False)
    with store.path("data").open("rb") as file:
        assert kernel_cache.resident_share(file.fileno(), MIB) == 1
        assert store.forget("data") == ""
        assert kernel_cache.resident_share(file.fileno(), MIB) == 0
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            assert mapped[:] == b"x" * MIB
            assert "stayed in the page cache" in store.forget("data")


@pytest.mark.parametrize("mapped", [False, True])
def test_an_image_is_read_and_dropped_with_one_open_and_only_the_read_is_timed(tmp_path, monkeypatch, mapped):
    store, opened, now_s = FolderStore(tmp_path / "place", tmp_path), [], [0.0]
    if kernel_cache.other_cache(store.file_system, []):
        pytest.skip(f"the temporary folder is on {store.file_system}")
    store.write("data", [b"x" * MIB])

    def slow_advice(*arguments, real=os.posix_fadvise):
        now_s[0] += 5
        real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", lambda *a, real=os.open, **k: (opened.append(a), real(*a, **k))[1])
        patch.setattr(os, "posix_fadvise", slow_advice)
        patch.setattr(time, "monotonic", lambda: now_s[0])
        reading = store.read_and_forget("data", mapped=mapped, verify=True)
    assert (reading.content, reading.seconds, len(opened)) == (b"x" * MIB, 0, 1)
    assert reading.cached_share < 0.1
    with store.path("data").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as held:
        assert held[:]
        assert store.read_and_forget("data", mapped=mapped, verify=True).cached_share == 1


@pytest.mark.parametrize(
    ("mount", "data_mib", "cache_mib", "words"),
    [
        (("gpfs", []), 2048, 1024, ""),
        (("gpfs", []), 2047, 1024, "needs 2,048 MiB"),
        (("zfs", []), 2 * (psutil.virtual_memory().total >> 20), None, ""),
        (("fuse.any", []), 1, None, "client_cache_mib"),
        (("nfs4", ["fsc"]), 1 << 30, None, "client_cache_mib"),
        (("tmpfs", []), 1 << 30, 1, "memory"),
    ],
)
def test_data_can_outgrow_a_cache_that_cannot_be_dropped(
    tmp_path, monkeypatch, mount, data_mib, cache_mib, words
):
    if kernel_cache.other_cache(FolderStore(tmp_path / "probe", tmp_path).file_system, []):
        pytest.skip("the temporary folder has a cache of its own")
    monkeypatch.setattr(kernel_cache, "mount_of", lambda _: mount)
    store = FolderStore(tmp_path / "place", tmp_path)
    store.write("data", [b"x" * MIB])

    store.expect(data_mib * MIB, cache_mib)

    assert words in store.forget("data") and bool(store.forget("data")) == bool(words)
    with store.path("data").open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as held:
        assert held[:] and store.forget("data")
        assert store.read_and_forget("data", mapped=False, verify=True).cached_reason


def test_a_long_sync_shows_life(tmp_path):
    store, signs = FolderStore(tmp_path / "place", tmp_path), []

    def chunks():
        yield from [bytes(MIB)] * 33
        signs.clear()

    store.watch_writes(lambda: signs.append(1))
    store.write("data", chunks())
    assert len(signs) >= 3


def test_a_cache_that_cannot_be_dropped_is_named():
    assert all(name in kernel_cache.other_cache(name, []) for name in ("zfs", "gpfs", "fuse.s3fs", "ramfs"))
    assert "FS-Cache" in kernel_cache.other_cache("nfs4", ["rw", "fsc"])
    assert kernel_cache.other_cache("nfs4", ["rw"]) == ""


def test_the_nodes_own_errors_are_not_blamed_on_the_target():
    def fail(number):
        with storage_errors("cannot read /data"):
            raise OSError(number, "")

    assert problem_of(fail, errno.EDQUOT) is Problem.FULL
    assert problem_of(fail, errno.EROFS) is Problem.DENIED
    with pytest.raises(OSError):
        fail(errno.EMFILE)
    assert escaped_from("/data/ours", OSError(errno.ESTALE, "")).problem is Problem.IO_ERROR
    assert escaped_from("/data/ours", OSError(errno.ENOENT, "", "/real/ours/a")).problem is Problem.MISSING
    assert escaped_from("/data/ours", OSError(errno.ENOSPC, "", "/dev/shm/a")) is None


def test_cleaning_a_prefix_ends_uploads_and_leaves_what_others_put_there(server):
    place, client = f"{server.location}/shared/place", server.client()
    S3Store(place).write("data", [b"ours"])
    client.create_multipart_upload(Bucket=server.bucket, Key="shared/place/unfinished.seatrial")
    theirs = ["shared/place-2/data.seatrial", "shared/place/notes.txt"]
    for key in theirs:
        client.put_object(Bucket=server.bucket, Key=key, Body=b"theirs")
    before = server.keys()
    assert "shared/place/unfinished.seatrial" in before

    assert clear_prefix(place, "") == 1
    assert set(before) - set(server.keys()) == {
        "shared/place/data.seatrial",
        "shared/place/unfinished.seatrial",
    }
    assert problem_of(S3Store, place) is Problem.IO_ERROR


def test_an_object_store_that_cannot_be_used_says_why(server, monkeypatch, tmp_path):
    place = f"{server.location}/refused"
    assert problem_of(S3Store, "s3://no-such-bucket/place") is Problem.MISSING
    assert problem_of(S3Store, place, "absent") is Problem.DENIED

    keys = "".join(
        f"{name.lower()} = {os.environ[name]}\n" for name in os.environ if re.match("AWS_.*ACCESS_KEY", name)
    )
    (tmp_path / "credentials").write_text(f"[site]\n{keys}")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert problem_of(S3Store, place) is Problem.DENIED
    assert S3Store(place, "site").file_system == "s3"

    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://user:hush@127.0.0.1:1")
    with pytest.raises(StorageError) as caught:
        S3Store(place)
    assert caught.value.problem is Problem.UNREACHABLE and "hush" not in str(caught.value)
