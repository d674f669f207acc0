"""A server started as `app > access.log`, whose log the real logrotate copies and truncates."""

import io
import json
import subprocess
import time
from pathlib import Path

from tests.support.scans import tool

#: The positions that release 0.1.0 saved after shipping such lines.
RELEASED = json.loads(Path(__file__).with_name("positions_0_1_0.json").read_text())
COMPRESSIONS = ["nocompress", "compress", "compress\ndelaycompress"]


def numbered(first, end):
    return [b"192.0.2.1 request %d" % n for n in range(first, end)]


def text(lines):
    return b"".join(line + b"\n" for line in lines)


class RedirectedServer:
    def __init__(self, folder, compression="nocompress"):
        self.folder, self.log, self.written = folder, folder / "access.log", []
        self._config = folder / "logrotate.conf"
        self._config.write_text(f'"{self.log}" {{\nrotate 9\ncopytruncate\n{compression}\n}}\n')
        self._config.chmod(0o644)
        self._logrotate = tool("logrotate")
        self.output = io.FileIO(self.log, "w")

    def close(self):
        self.output.close()

    def write(self, count):
        lines = numbered(len(self.written), len(self.written) + count)
        self.output.write(text(lines))
        self.written += lines

    def rotate(self):
        time.sleep(0.01)  # past the tick of the file system's clock
        state = self.folder / "logrotate.state"
        subprocess.run([self._logrotate, "--force", "--state", state, self._config], check=True)

    def generations(self):
        """The log's files, newest first, as a shell lists them."""
        return sorted(self.folder.glob("access.log*"))
