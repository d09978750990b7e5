"""Follows the tutorial from an empty folder, with the page's own code. Takes an installed hearth's prefix."""

import pathlib
import re
import socket
import subprocess
import sys
import tempfile
import unittest

PREFIX = pathlib.Path(sys.argv.pop(1))


class Tutorial(unittest.TestCase):
    def test_builds_passes_its_test_counts_words_and_stops(self):
        page = next(PREFIX.rglob("tutorial.md")).read_text()
        with tempfile.TemporaryDirectory() as directory:
            folder = pathlib.Path(directory)
            for name, code in re.findall(r"(?s)`([\w.]+)`:\n\n```\w+\n(.*?)```", page):
                (folder / name).write_text(code)
            for command in [["cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}"],
                            ["cmake", "--build", "build", "--parallel", "2"], ["build/tally_test"]]:
                subprocess.run(command, cwd=folder, check=True, timeout=200)
            with subprocess.Popen([folder / "build/tally", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True) as server:
                try:
                    port = int(server.stderr.readline().rpartition(":")[2])
                    with socket.create_connection(("127.0.0.1", port), 30) as client, client.makefile() as answers:
                        client.sendall(b"tea\nmilk\ntea\n")
                        self.assertEqual([answers.readline() for _ in range(3)], ["1\n", "1\n", "2\n"])
                        server.terminate()
                        self.assertEqual(server.wait(30), 0)
                finally:
                    server.kill()


if __name__ == "__main__":
    unittest.main()
