import json
import subprocess
import sys
from pathlib import Path

import pytest
from launching import finished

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


@pytest.mark.skipif(Path(sys.prefix) != ROOT / ".env/prefix", reason="would build an environment")
def test_forms_compile_whatever_compiler_the_caller_has_set(tmp_path):
    (tmp_path / "math.h").write_text("#error a header of another compiler")
    tools = dict.fromkeys(["CC", "LDSHARED"], "icx") | dict.fromkeys(
        ["CFLAGS", "CPPFLAGS", "LDFLAGS"], "-qhost"
    )
    folders = dict.fromkeys(["CPATH", "C_INCLUDE_PATH", "XDG_CACHE_HOME"], str(tmp_path))
    line = ("--dim=1", "--q=4", "--mass=2", "--method=fem", "--json")
    result = finished(ROOT / "run", "hybrid", "solve", *line, variables=tools | folders, timeout=300)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["multiplier"] == pytest.approx(-1)
