"""The files that an operator hands a collector."""

import pytest

from seatrial_collector.outlets.posting import Receiver
from seatrial_collector.security.certificates import SiteFiles, load_site_certificate, make_authority


def test_a_certificate_may_have_no_alternative_names(tmp_path):
    authority = make_authority()
    (tmp_path / "cert.pem").write_text(authority.certificate_pem)
    (tmp_path / "key.pem").write_text(authority.key_pem)

    assert (
        load_site_certificate(SiteFiles(tmp_path / "cert.pem", tmp_path / "key.pem", None)).host_names == ()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_webhook_file_is_read_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "webhook").touch(0o600)
    path.write_text("http://127.0.0.1:1/hook\r\n", encoding)

    assert Receiver.from_file(path)._url == "http://127.0.0.1:1/hook"
