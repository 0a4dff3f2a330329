import subprocess
import sys

import pytest


def test_the_files_need_no_key_and_the_data_does(server):
    server.new_key()
    page = server.http.get("/")
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert server.http.get("/static/main.js").headers["content-type"].startswith("text/javascript")
    assert server.http.get("/experiments").status_code == 401


def test_plotly_is_compressed_and_sent_once(server):
    path = "/static/plotly.min.js"
    packed = server.http.get(path)
    plain = server.http.get(path, headers={"Accept-Encoding": "identity"})
    assert packed.content == plain.content
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded / 2
    again = server.http.get(path, headers={"If-None-Match": packed.headers["etag"]})
    assert (again.status_code, again.content) == (304, b"")


@pytest.mark.parametrize("name", ["", "lib", "absent.js", "..%2Froutes.py", "%2e%2e/routes.py"])
def test_nothing_else_is_served(server, name):
    assert server.http.get(f"/static/{name}").status_code == 404


def test_serving_plotly_does_not_import_it():
    code = (
        "import sys; from dayflip.dashboard.routes import _files;"
        " assert _files()['plotly.min.js'].is_file() and 'plotly' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
