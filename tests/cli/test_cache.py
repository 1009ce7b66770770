import os

from jaxcluster.cli import cache


def test_trimming_drops_the_oldest_files_and_passes_over_folders_and_lost_files(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 25)
    (tmp_path / "lost").symlink_to(tmp_path / "nowhere")
    (tmp_path / "folder").mkdir()
    for name in "abc":
        (tmp_path / name).write_bytes(bytes(10))
    for time, name in enumerate(["a", "folder", "b", "c"]):
        os.utime(tmp_path / name, (time, time))
    cache._trim(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"lost", "folder", "b", "c"}
