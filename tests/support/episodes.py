from qport_api.v1 import learner_pb2 as pb


def record_run(server, table, scores, game="game", run=1, evaluate=False, **figures):
    """Record one run of one-step episodes with these scores. None is an abandoned episode."""
    server.open(table)
    broken = [score is None for score in scores]
    cells = pb.Observations(features=[0] * len(scores))
    request = pb.LearnRequest(
        table=table,
        run=pb.Run(id=run, game=game),
        evaluate=evaluate,
        observations=cells,
        next_observations=cells,
        actions=[0] * len(scores),
        rewards=[score or 0 for score in scores],
        terminated=[not flag for flag in broken],
        abandoned=broken,
        game_ids=[1] * len(scores),
        figures=[pb.Figure(name=name, values=values) for name, values in figures.items()],
    )
    list(server.learner.Learn(iter([request])))
