"""The dashboard's web server. tests/external/browser has the page itself."""

import json
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection

import psutil
import pytest


@pytest.fixture(scope="module")
def dashboard(shared_server):
    command = [sys.executable, "-m", "qport", "dashboard", "--port", "0"]
    with subprocess.Popen(
        [*command, "--server", shared_server.address], stdout=subprocess.PIPE, text=True
    ) as process:
        process.address = process.stdout.readline().split()[4].removeprefix("http://")
        yield process
        process.send_signal(signal.SIGTERM)


@pytest.fixture
def fetch(dashboard):
    def fetch(path, method="GET", **headers):
        connection = HTTPConnection(dashboard.address)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            response.body = response.read()
        connection.close()
        return response

    return fetch


def test_it_listens_only_on_loopback(dashboard):
    sockets = psutil.Process(dashboard.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["/", "/api/tables"])
def test_other_host_names_and_writes_are_refused(fetch, path):
    assert fetch(path, Host="localhost:1234").status == 200
    assert fetch(path, Host="localhost.example").status == 400
    assert {fetch(path, method).status for method in ("POST", "PUT", "DELETE")} == {405}


def test_it_serves_its_own_chart_library_and_allows_no_other_source(fetch):
    assert b"plotly.js v" in fetch("/plotly.min.js").body[:100]
    assert "default-src 'self'" in fetch("/").headers["Content-Security-Policy"]


def test_curves_stay_small_however_many_episodes_there_are(fetch, record, table):
    record(table, [2] * 60_000)
    score = json.loads(fetch(f"/api/curves?table={table}").body)["tables"][0]["lines"]["score"]
    assert 300 < len(score["means"]) <= 1_500 and set(score["smoothed"]) == {2}


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("findings?table=nowhere", 404),
        ("table", 400),
        ("curves?table={}&episodes=run:x", 400),
        ("curves?table={}&zoom=1,x", 400),
        ("policy?table={}&axis=nope", 400),
        ("policy?table={}&axis=cell&where=cell", 400),
    ],
)
def test_bad_question_gets_a_message(fetch, record, table, query, status):
    record(table, [1])
    response = fetch(f"/api/{query.format(table)}")
    assert response.status == status and json.loads(response.body)["error"]


def test_taken_port_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("dashboard", "--port", taken.getsockname()[1], fails=True).output
