"""A short run of fuzz.py, in a process of its own so that a crash or a hang is one failure."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

CASES = 100
TIMEOUT = 900  # seconds; fuzz.py itself ends a case that hangs, and names its seed


@pytest.mark.parametrize("first", range(0, 3 * CASES, CASES))
def test_hostile_input_gives_a_sound_result_or_names_its_flaw(first):
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), str(first), str(CASES)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    from_last_seed = result.stderr[max(result.stderr.rfind("\nseed "), 0) :]
    assert result.returncode == 0, from_last_seed
    fitted = int(re.search(r"(\d+) fitted", result.stdout)[1])
    assert fitted > CASES / 2, "refusing most cases would pass the fuzzer's own checks"
