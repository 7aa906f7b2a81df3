import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.skipif(Path(sys.prefix) != ROOT / ".env/prefix", reason="would build an environment")
def test_run_hands_over_arguments_input_folder_and_status(tmp_path):
    (tmp_path / "link").symlink_to(ROOT / "run")
    code = "import os, sys, hybrid; print(sys.prefix, os.getcwd(), sys.argv[1:], input()); sys.exit(7)"
    command = ["./link", "python", "-c", code, "a b", ""]
    bare = {"PATH": "/usr/bin:/bin", "PYTHONHOME": "/nowhere"}
    result = subprocess.run(command, cwd=tmp_path, env=bare, input="typed", capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout == f"{sys.prefix} {tmp_path} ['a b', ''] typed\n"
