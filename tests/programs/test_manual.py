"""The manual's C++ stands in programs that the tests build and run, and its references hold."""

import re
import unittest

from servers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def squeezed(code):
    return re.sub(r"\s+", "", code)


class Manual(unittest.TestCase):
    def test_every_block_of_code_is_compiled_and_run(self):
        sources = [ROOT / "tests/live/api/manual_test.cpp", ROOT / "tests/hooks/driver_test.cpp",
                   ROOT / "tests/live/adapters/grpc_test.cpp",
                   *(ROOT / "tests/interop").glob("*.cpp"), *(ROOT / "examples").rglob("*.[ch]pp")]
        compiled = squeezed("".join(source.read_text() for source in sources))
        blocks = [block for page in PAGES for block in re.findall(r"(?s)```cpp\n(.*?)```", page.read_text())]
        self.assertGreater(len(blocks), 5)
        for block in blocks:
            self.assertTrue(squeezed(block) in compiled, block)

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            prose = re.sub(r"(?s)```.*?```", "", page.read_text())
            for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page.name}: {file}")
                if heading:
                    anchors = target.read_text().lower().replace(" ", "-").replace(",", "")
                    self.assertTrue(f"#-{heading}\n" in anchors, f"{page.name}: {file}#{heading}")

    def test_every_test_that_the_promises_name_exists(self):
        code = "".join(source.read_text() for source in (ROOT / "tests").rglob("*.cpp"))
        named = re.findall(r"`([A-Z]\w+)\.([A-Z]\w+)`", (ROOT / "docs/reliability.md").read_text())
        self.assertGreater(len(named), 30)
        for suite, name in named:
            self.assertTrue(f"({suite},{name})" in squeezed(code), f"{suite}.{name}")


if __name__ == "__main__":
    unittest.main()
