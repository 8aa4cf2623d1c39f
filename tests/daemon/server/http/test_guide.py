import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.over_http import ServingHttp

ROOT = Path(__file__).parents[4]


def commands_in(page):
    return "".join(re.findall(r"^```bash\n(.*?)^```$", (ROOT / page).read_text(), re.S | re.M))


@pytest.mark.external
def test_the_curl_guide_prints_what_its_comments_say(tmp_path):
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl or jq is not installed")
    script = commands_in("docs/guides/http.md")
    with ServingHttp() as daemon:
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "THREADD_HOME": str(daemon.home),
            "HOME": str(tmp_path),
            "URL": daemon.url,
            "no_proxy": "127.0.0.1",
        }
        # A reader comes to the guide with the threads that the README made.
        subprocess.run(["bash", "-ec", commands_in("README.md")], cwd=tmp_path, env=env, check=True)
        printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    assert printed.splitlines() == re.findall(r"^# (.*)", script, re.M) != []
