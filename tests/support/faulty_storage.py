"""A real storage whose calls can be made to fail, before or after they take effect."""

import errno

from fraud_ip.infra.storage import Storage


class InjectedFault(OSError):
    def __init__(self):
        super().__init__(errno.EIO, "injected fault")


def _call(name):
    def call(self, *args):
        self.at(f"before {name}", *args)
        result = getattr(self.real, name)(*args)
        self.at(f"after {name}", *args)
        return result

    return call


class FaultyStorage(Storage):
    """Each call passes two points. From point number `fail_at` on, all fail, as after a crash."""

    def __init__(self, real, fail_at=None, hook=lambda point, *args: None):
        self.real, self.fail_at, self.hook = real, fail_at, hook
        self.points, self.is_bucket = 0, real.is_bucket

    def at(self, point, *args):
        self.points += 1
        if self.fail_at is not None and self.points > self.fail_at:
            raise InjectedFault
        self.hook(point, *args)

    def url(self, path=""):
        return self.real.url(path)

    stat, list, read, write = _call("stat"), _call("list"), _call("read"), _call("write")
    create, move, delete = _call("create"), _call("move"), _call("delete")
    remove, make_folder = _call("remove"), _call("make_folder")
