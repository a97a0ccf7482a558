"""Builds the buggy programs, and compares reports with texts in which @MARK stands for a line."""

import re
import textwrap

from harness import SOURCE, program


def bugs(source="bugs.c"):
    return program(f"diagnose/{source}", "-O0", "-g")


def expect(report, text, source="bugs.c"):
    """Checks that the report has these lines in a row, whatever their indentation."""
    numbers = {
        match[1]: number
        for number, line in enumerate((SOURCE / "test/diagnose" / source).open(), 1)
        if (match := re.search(r"(?:/\*|#) @(\w+)", line))
    }
    text = re.sub(r"@(\w+)", lambda mark: f"at {source}:{numbers[mark[1]]}", textwrap.dedent(text))
    wanted, lines = text.strip("\n"), re.sub(r"(?m)^ +", "", report)
    assert f"{wanted}\n" in lines, f"expected:\n{wanted}\nin:\n{report}"
