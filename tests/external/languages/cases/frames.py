from external.languages.cases.base import Cases
from external.languages.driver import CLOSE, WAIT, act, end, open_table
from support.harness import frozen


class Frames(Cases):
    """For a client whose calls do not wait for the server."""

    def test_a_server_that_hangs_blocks_no_frame(self, own_client, own_server):
        own_client.run(open_table("t"))
        with frozen(own_server):
            own_client.run(act(1))
            assert own_client.refusal(act(2)).code == "FAILED_PRECONDITION"
            own_client.run(end(5), act(3))
        own_client.run(WAIT, end(1), CLOSE)
        assert list(own_server.runs("t")[0].scores) == [5, 1]

    def test_closing_fails_if_a_call_could_not_be_delivered(self, client, table, cli):
        client.run(open_table(table), act(0), WAIT)
        cli("delete", table, "--yes")
        assert client.refusal(end(1), CLOSE).code == "NOT_FOUND"
        assert client.refusal(CLOSE).code == "NOT_FOUND"


class Queues(Cases):
    """For a client that queues calls: its memory is bounded, and no refusal goes unheard."""

    def test_games_that_never_end_are_bounded(self, client, table):
        client.run(open_table(table), *(act(0, game=game) for game in range(65_536)), WAIT)
        failure = client.refusal(act(0, game=65_536))
        assert failure[:2] == ("RESOURCE_EXHAUSTED", "REASON_PAST_LIMIT")
        client.run(end(game=0), act(0, game=65_536), WAIT)

    def test_a_full_queue_refuses_more_and_loses_nothing(self, own_client, own_server):
        own_client.run(open_table("t"))
        games = range(65_536)
        with frozen(own_server):
            own_client.run(*(act(0, game=n) for n in games), *(end(game=n) for n in games))
            assert own_client.refusal(act(0)).code == "RESOURCE_EXHAUSTED"
        own_client.run(CLOSE)
        assert own_server.summary("t").transitions == len(games)

    def test_the_next_call_reports_a_refused_ending_once(self, client, server, table):
        client.run(open_table(table), act(0), WAIT)
        assert client.refusal(end(1e101), act(1), WAIT, act(2, game=1), WAIT).reason == (
            "REASON_BAD_REWARD"
        )
        client.run(act(3, game=2), WAIT, end(4, game=2), CLOSE)
        assert server.summary(table).transitions == 1
