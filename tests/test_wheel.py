import os
import shutil
import subprocess
import zipfile

import pytest

from tests.support.server import ROOT

UV = os.environ.get("UV") or shutil.which("uv", path=ROOT / ".tools/bin")


@pytest.mark.skipif(not (UV and (ROOT / ".git").exists()), reason="needs uv and a git checkout")
def test_the_wheel_has_every_file_of_the_product_and_nothing_else(tmp_path):
    folders = ["brokers", "guardrails_site", "orders", "policies", "templates"]
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *folders]
    files = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()

    subprocess.run([UV, "build", "--quiet", "--wheel", "-o", tmp_path], cwd=ROOT, check=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {
        f"guardrails_site/{name}" if name.startswith("templates/") else name
        for name in files
        if (ROOT / name).exists()
    }
