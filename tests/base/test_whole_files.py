import os

from fedftrl.base.files import write_whole


def test_a_file_is_synced_before_its_rename_and_its_folders_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "new" / "state", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    write_whole(path, b"whole")
    above, file, folder = (each.stat().st_ino for each in (tmp_path, path, path.parent))
    assert synced == [(above, False), (file, False), (folder, True)]
