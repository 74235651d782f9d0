"""Diagnose: gathers what the checks read, and runs those that have enough play to go by."""

import asyncio

from qport_api.v1.tables_pb2 import DiagnoseResponse, Finding
from qport_server.hosting.writer import Host
from qport_server.inspection.findings import features, rewards, scores, values, wiring
from qport_server.inspection.findings.play import Play, latest_play
from qport_server.inspection.findings.standing import Standing

# Until then, a table that has not learned may only be slow.
_MATURE_STEPS, _MATURE_EPISODES = 20_000, 200


async def diagnose(host: Host) -> DiagnoseResponse:
    # Thousands of games side by side take many steps before any of them has got far.
    training = [stream for stream in host.streams if not stream.evaluation]
    early = sum(stream.entries for stream in training if stream.requests < wiring.FEW_STEPS)
    if host.table.transitions - early < wiring.FEW_STEPS:
        return DiagnoseResponse(
            unjudged=f"There is too little play to judge. The first checks need "
            f"{wiring.FEW_STEPS:,} steps, and as many of each game that is still connected."
        )
    faults = await wiring.faults(host)
    # With its rewards or endings amiss, a game would fail the other checks for the same cause.
    if any(fault.kind != "constant-feature" for fault in faults):
        return DiagnoseResponse(findings=faults)
    checkpoints = await host.checkpoints.listed()
    standing = await host.run(lambda table: Standing.of(table, checkpoints), slow=True)
    judged = await asyncio.to_thread(_judge, standing, await latest_play(host))
    return DiagnoseResponse(findings=[*faults, *judged.findings], unjudged=judged.unjudged)


def _judge(standing: Standing, play: Play | None) -> DiagnoseResponse:
    findings: list[Finding] = [*scores.score_fell(standing)]
    if play:
        findings += rewards.reward_changed(play, standing)
    # Steps from before and after a change cannot be read together.
    if findings:
        return DiagnoseResponse(findings=findings)
    if play and play.tabular:
        findings += features.coarse_bins(play, standing)
    lacking = _lacking(standing, play)
    if play and not lacking:
        findings += scores.flat_score(play, standing)
        if play.valued and not scores.is_rising(standing):
            findings += values.values_miss_returns(play, standing)
        if play.valued and play.tabular and not findings:
            findings += features.idle_features(play, standing)
    unjudged = f"It is too early for some checks, which need {' and '.join(lacking)}."
    return DiagnoseResponse(findings=findings, unjudged=unjudged if lacking else "")


def _lacking(standing: Standing, play: Play | None) -> list[str]:
    needs = {
        f"{_MATURE_STEPS:,} kept steps": play is None or standing.kept_steps < _MATURE_STEPS,
        f"{_MATURE_EPISODES} episodes": standing.episodes < _MATURE_EPISODES,
        "the epsilon schedule to end": not standing.settled,
    }
    return [need for need, lacks in needs.items() if lacks]
