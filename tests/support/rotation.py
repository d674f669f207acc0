"""A live log, which a test rotates by hand."""

import os
import shutil
import time


class RotatedLog:
    def __init__(self, folder):
        self.log, self.written = folder / "access.log", []
        self.log.touch()

    def rename(self, name):
        time.sleep(0.01)  # past the tick of the file system's clock
        old = self.log.rename(self.log.with_name(name))
        self.log.touch()
        return old

    def copy_truncate(self, name):
        time.sleep(0.01)
        old = shutil.copyfile(self.log, self.log.with_name(name))
        os.truncate(self.log, 0)
        return old
