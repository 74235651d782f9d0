from external.languages.cases.base import Cases
from external.languages.driver import CLOSE, WAIT, act, corridor, end, open_table
from support.harness import eventually, frozen
from support.relay import Relay


class Outages(Cases):
    """What a client promises when the server goes away."""

    def test_every_step_is_learned_once_across_a_crash_and_a_clean_restart(
        self, own_client, own_server
    ):
        games, steps = 16, 500
        own_client.run(open_table("t"))
        for stop in [own_server.kill, own_server.stop]:
            before = own_server.summary("t").transitions
            own_client.send(corridor(games, steps))
            eventually(lambda before=before: own_server.summary("t").transitions > before + 200)
            stop()
            own_server.start()
            own_client.receive()
        own_client.run(CLOSE)

        assert own_server.summary("t").transitions == 2 * games * steps

    def test_steps_whose_replies_were_lost_are_not_learned_again(self, connect, server, table):
        with Relay(server, target=self.program.door(server)) as relay:
            client = connect(relay.address)
            client.run(open_table(table), act(0), act(0, game=1), WAIT)
            relay.losing = True
            client.send(act(1, 1), end(5, game=1), WAIT)
            eventually(lambda: server.summary(table).transitions > 0)
            relay.cut()
            client.receive()
            client.run(end(2), CLOSE)

        assert server.summary(table).transitions == 3
        [run] = server.runs(table)
        scores = [score for score, lost in zip(run.scores, run.abandoned, strict=True) if not lost]
        assert scores == [5, 3]

    def test_an_episode_carries_on_after_a_crash(self, own_client, own_server):
        own_server.open("t", {}, learning_rate=1)
        own_client.run(open_table("t", {}), act("a", 99), WAIT, act("b", 1), WAIT)
        own_client.run(act("c", 2, legal=["right"]), WAIT)
        own_client.refusal(act("", 50), WAIT)
        own_server.kill()
        own_client.send(end(4), CLOSE)
        own_server.start()
        own_client.receive()

        assert own_server.values("t", "c") == [0, 4]
        [played] = own_server.runs("t")
        assert (list(played.scores), list(played.steps)) == ([7], [3])

    def test_patience_bounds_the_wait_for_a_server_that_stays_away(self, own_client, own_server):
        own_client.run(open_table("t", patience=1))
        own_server.kill()
        failure = own_client.refusal(act(1), WAIT)
        assert failure.code == "UNAVAILABLE"
        assert self.program.door(own_server) in failure.message

    def test_patience_bounds_the_wait_for_a_server_that_hangs(self, own_client, own_server):
        own_client.run(open_table("t", patience=1))
        with frozen(own_server):
            assert own_client.refusal(act(1), WAIT).code == "UNAVAILABLE"


class StartsFirst(Cases):
    """For a client that waits for its server to be started."""

    def test_the_game_may_start_before_the_server(self, own_client, own_server):
        own_server.stop()
        own_client.send(open_table("t"), act(0), WAIT, end(1), CLOSE)
        own_server.start()
        own_client.receive()
        assert own_server.summary("t").transitions == 1
