import pytest

from tests.support.server import Installation

pytestmark = pytest.mark.browser


def test_an_auditor_downloads_a_pack_that_verifies_on_another_machine(browse_as, demo, tmp_path):
    assert (demo.installation.folder / "audit_key.pub").exists()
    page = browse_as("auditor")
    page.get_by_role("link", name="Evidence packs").click()
    page.get_by_role("button", name="Make the pack").click()

    # The worker makes it, and the page finds out by itself.
    with page.expect_download() as pack:
        page.get_by_role("button", name="Download").click()
    with page.expect_download() as key:
        page.get_by_role("link", name="the public key").click()
    elsewhere = Installation(tmp_path)
    done = elsewhere.run("audit_verify", pack.value.path(), "--public-key", key.value.path())

    assert done.returncode == 0, done.stdout
    assert "Exported by person:auditor" in done.stdout
