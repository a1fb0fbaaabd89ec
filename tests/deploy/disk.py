"""A folder on an ext4 disk of its own, which can lose its power. For one who may not mount, it is a plain folder."""

import subprocess


class Disk:
    def __init__(self, folder):
        self._folder, self._image = folder, folder.with_suffix(".img")

    def __enter__(self):
        self._folder.mkdir()
        try:
            _run("mkfs.ext4", "-q", self._image, "8G")
            _run("mount", "-o", "loop", self._image, self._folder)
        except (OSError, subprocess.CalledProcessError):
            self._image.unlink(missing_ok=True)
        return self

    def __exit__(self, *_):
        if self.is_mounted():
            _run("umount", "--lazy", self._folder)
            self._image.unlink()

    def is_mounted(self):
        return self._folder.is_mount()

    def cut_power(self):
        """Only what has reached the disk is left. Its writers have to be dead already."""
        _run("cp", "--sparse=always", self._image, copy := self._image.with_suffix(".copy"))
        _run("umount", self._folder)
        copy.replace(self._image)
        _run("mount", "-o", "loop", self._image, self._folder)


def _run(*command):
    subprocess.run(command, check=True)
