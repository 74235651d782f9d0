"""The Godot and C# clients pass the cases that every other client does."""

import json
import math
import random
import struct

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from external.engines.programs import RUNTIMES, godot_script
from external.languages.cases.frames import Frames, Queues
from external.languages.cases.outages import Outages, StartsFirst
from external.languages.cases.playing import Playing
from external.languages.cases.policies import Policies
from external.languages.driver import CLOSE, WAIT, Program, act, choose, end, load, open_table
from qport_api.v1 import learner_pb2 as pb
from qport_server.doors.access import Access
from support.relay import Relay


def with_another_key(path):
    """An authority of the same name, which has signed nothing."""
    real, key = (
        x509.load_pem_x509_certificate(path.read_bytes()),
        rsa.generate_private_key(65537, 2048),
    )
    builder = x509.CertificateBuilder(
        issuer_name=real.issuer,
        subject_name=real.subject,
        public_key=key.public_key(),
        serial_number=real.serial_number,
        not_valid_before=real.not_valid_before_utc,
        not_valid_after=real.not_valid_after_utc,
        extensions=list(real.extensions),
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class Engine(Playing, Outages, StartsFirst, Frames, Queues, Policies):
    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
    def test_an_invite_lets_a_client_play(self, invited, secure_server, table, host):
        client = invited(secure_server.web_address.replace("127.0.0.1", host))
        client.run(open_table(table, patience=30), act(0), WAIT, end(1), CLOSE)
        assert client.run(open_table(table))["transitions"] == 1

    def test_a_wrong_token_is_refused(self, invited, table):
        failure = invited(QPORT_TOKEN="x" * 30).refusal(open_table(table))
        assert failure[:2] == ("UNAUTHENTICATED", "REASON_BAD_TOKEN")

    def test_only_the_invited_server_is_trusted(
        self, invited, secure_server, shared_server, table, tmp_path
    ):
        other_authority = Access(tmp_path, ["localhost"]).invite / "ca.pem"
        namesake = tmp_path / "namesake.pem"
        namesake.write_bytes(with_another_key(secure_server.data / "access/invite/ca.pem"))
        with Relay(secure_server, host="127.0.0.2", target=secure_server.web_address) as other_host:
            for mistake in [
                {"QPORT_CA": other_authority},
                {"QPORT_CA": namesake},
                {"address": other_host.address},
                {"address": shared_server.web_address},
            ]:
                client = invited(**mistake)
                client.send(open_table(table, patience=30))
                # Godot's TLS library prints lines of its own.
                answer = next(line for line in client.process.stdout if line.startswith("["))
                assert "TLS failed" in json.loads(answer)[0].get("error", ""), mistake

    def test_an_unusable_address_or_certificate_is_named(self, invited, shared_server, table):
        # Not a loopback address, though a client that did connect would reach only our own server.
        anywhere = shared_server.web_address.replace("127.0.0.1", "0.0.0.0")
        for client, words in [
            (invited(anywhere, QPORT_CA=""), "takes TLS, but QPORT_CA is not set"),
            (invited("a b"), "such as ws://127.0.0.1:8052/v1"),
            (invited("127.0.0.1:99999"), "such as ws://127.0.0.1:8052/v1"),
            (invited(QPORT_CA=__file__), f"Cannot read a PEM certificate from {__file__}"),
        ]:
            assert words in client.refusal(open_table(table)).message

    def test_a_differing_table_has_a_way_out_in_the_engines_words(self, client, server, table):
        server.open(table, discount=0.5)
        for opening in [open_table(table, {"cell": 3}), open_table(table, discount=0.9)]:
            assert f"In {self.engine}, " in client.refusal(opening).message

    def test_every_learner_has_its_name(self, client, server, table):
        for name, number in pb.Algorithm.items()[1:]:
            learner = name.removeprefix("ALGORITHM_").lower().replace("_", "-")
            client.run(open_table(table + learner, learner=learner), CLOSE)
            assert server.summary(table + learner).settings.algorithm == number

    def test_a_policy_reads_its_edges_to_the_last_bit(self, player):
        chance = random.Random(0)
        anywhere = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(200)]
        usual = [chance.uniform(-1, 1) * 10 ** chance.randint(-6, 6) for _ in range(800)]
        edges = sorted({0.0, 0.1, 1e22, 1e23, *usual, *(x for x in anywhere if 1e-200 < x < 1e200)})
        policy = {
            "format": "qport-policy",
            "version": 1,
            "features": [{"name": "x", "bins": {"edges": edges}}],
            "actions": ["even", "odd"],
            "states": [{"state": [n], "values": [1 - n % 2, n % 2]} for n in range(len(edges) + 1)],
        }
        player.run(load(json.dumps(policy)))
        asked = [x for edge in edges for x in (math.nextafter(edge, -math.inf), edge)]
        player.send(*(choose({"x": x}) for x in asked))
        for place, (x, answer) in enumerate(zip(asked, player.results(), strict=True)):
            assert answer["actions"] == [policy["actions"][(place + 1) // 2 % 2]], x


@pytest.mark.usefixtures("godot_project")
class TestGodot(Engine):
    program = Program(godot_script("driver"), web=True)
    engine = "Godot"

    def test_an_address_that_the_engine_refuses_is_not_tried_again(self, connect):
        failure = connect("127.0.0.1:0").refusal(open_table("t", patience=10))
        assert "cannot use the address ws://127.0.0.1:0/v1" in failure.message


@pytest.mark.usefixtures("csharp_program")
class TestDotNet(Engine):
    program = Program([*RUNTIMES["dotnet"], "driver"], web=True)
    engine = "C#"


class TestMono(TestDotNet):
    program = Program([*RUNTIMES["mono"], "driver"], web=True)
