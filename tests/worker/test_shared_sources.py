from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from cukiln.app.intake.sources import store_files
from cukiln.store.blobs import BlobStore
from cukiln_worker.jobs.workspaces import Workspaces


def test_jobs_on_one_tree_share_a_folder_that_no_other_tree_disturbs(tmp_path):
    blobs, pool = BlobStore(tmp_path / "blobs"), Workspaces(tmp_path / "work", "worker").shared
    trees = [store_files(blobs, {"a/k.cu": text, "h": ""}) for text in ("first", "second", "third")]
    together = Barrier(8)

    def use(number):
        with pool.borrow(trees[number % 2], blobs, {}, "build") as folder:
            together.wait(30)
            return folder, (folder / "a/k.cu").read_text()

    with ThreadPoolExecutor(8) as threads:
        used = list(threads.map(use, range(8)))
    assert [text for _, text in used] == ["first", "second"] * 4
    folders = {folder for folder, _ in used}
    assert len(folders) == 2
    assert len({(folder / "h").stat().st_ino for folder in folders}) == 1
    for text, tree in (("third", trees[2]), ("third", trees[2])):
        with pool.borrow(tree, blobs, {}, "build") as folder:
            assert folder in folders
            assert (folder / "a/k.cu").read_text() == text
        (folder / "a/k.cu").unlink()
