"""Builds a table from a snapshot's parts, trusting none of them: people edit these files."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from qport_api import checks
from qport_api.columns import Floats, Ints, Words
from qport_api.features import show_number
from qport_api.refusals import Refusal, invalid, listed, past_limit, quoted
from qport_api.settings import carried_over, learner_name
from qport_api.snapshots import VISITS, is_count
from qport_api.v1 import learner_pb2
from qport_api.v1 import snapshots_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.learners import LEARNERS
from qport_server.learners.base import LARGEST, LARGEST_COUNT
from qport_server.learners.tabular import TabularLearner
from qport_server.snapshots.export import COUNTERS, RUN_COLUMNS, Snapshot
from qport_server.steps import decode
from qport_server.table import history, specs
from qport_server.table.progress import ended_episodes
from qport_server.table.table import Table


class Builder:
    """Holds the new table while its parts arrive."""

    def __init__(self, head: pb.SnapshotHead, capacity: Capacity) -> None:
        request = learner_pb2.OpenTableRequest(
            table=head.table, features=head.features, actions=head.actions, settings=head.settings
        )
        specs.check_request(request)
        self._table = table = Table.new(specs.new_spec(request), capacity)
        self._model: defaultdict[str, list[Floats]] = defaultdict(list)
        self._model_bytes = 0
        self._layers = list(head.layers)
        # The cells of an older export, which wait for the model.
        self._former_cells: list[Floats] | None = None
        for name, value in head.counters.items():
            if name not in COUNTERS:
                raise invalid(f"There is no counter {quoted(name)}. Leave it out.")
            if fault := _first_fault(np.array([value]), counts=is_count(name)):
                raise invalid(f"The counter {name} {fault.rule}")
            table.counters[COUNTERS[name]] = value

    def check_fits(self, head: pb.SnapshotHead) -> None:
        """Refuse a head that describes another learner than its settings name."""
        learner = self._table.learner
        layers = learner.layer_names if isinstance(learner, TabularLearner) else ()
        former = learner.former_layer_names if isinstance(learner, TabularLearner) else None
        if (tuple(head.layers), head.softmax) == (former, learner.softmax):
            self._former_cells = [np.zeros((1, len(head.layers), len(head.actions)))]
        elif (tuple(head.layers), head.softmax) != (layers, learner.softmax):
            raise invalid(
                f"The layers are {listed(head.layers)} with softmax {head.softmax}, but the "
                f"learner {learner_name(self._table.spec.settings.algorithm)} has "
                f"{listed(layers)} with softmax {learner.softmax}. To change the "
                "learner, import the table as it was exported, then use `qport copy`."
            )

    def add(self, part: pb.SnapshotPart) -> None:
        match part.WhichOneof("part"):
            case "run":
                self._add_run(part.run)
            case "model":
                self._add_model(part.model)
            case "states":
                self._add_states(part.states)
            case "head":
                raise invalid("The snapshot has a second head. Send one, as the first part.")

    def finish(self) -> Table:
        table = self._table
        model = {name: np.concatenate(self._model.pop(name)) for name in list(self._model)}
        try:
            if self._former_cells:
                table.tabular.load_former(np.concatenate(self._former_cells), model)
            else:
                table.learner.load_state_dict(model)
        except ValueError as error:
            raise invalid(
                f"The learner's model does not fit the table: {error}. Leave the model and the "
                "order of the states as they were exported."
            ) from None
        return table

    def adopt(self) -> Table:
        """Finish a table whose values and visits came from another learner."""
        table = self._table
        try:
            table.tabular.init_from_values()
        except ValueError as error:
            raise _cannot_adopt(table.spec.settings.algorithm, error) from None
        return table

    def _add_states(self, states: pb.SnapshotStates) -> None:
        table, actions = self._table, self._table.spec.actions
        first, names = len(table.tabular.states) + 1, self._names(states)
        shape = len(names), len(self._layers), len(actions)
        cells = decode.required("cells", states.cells, int(np.prod(shape)), float).reshape(shape)
        for layer, name in enumerate(self._layers):
            if fault := _first_fault(cells[:, layer], counts=layer == VISITS):
                entry, action = fault.place
                raise invalid(
                    f"In the {name} of state {first + entry:,}, the number for "
                    f"{quoted(actions[action])} {fault.rule}"
                )
        numbers = table.tabular.add_states(names, np.ones(len(names), bool))
        if len(repeats := np.flatnonzero(numbers != np.arange(first, first + len(names)))):
            entry = repeats[0]
            raise invalid(
                f"State {first + entry:,} is the same as state {numbers[entry]:,}, but each may "
                "be listed only once. Remove one of them."
            )
        if self._former_cells:
            self._former_cells.append(cells)
        else:
            table.tabular.cells.used[first:, : len(self._layers)] = cells

    def _names(self, states: pb.SnapshotStates) -> Words:
        space, first = self._table.space, len(self._table.tabular.states) + 1
        sizes = space.sizes
        if states.keys if sizes else states.bins:
            raise decode.misfit(self._table, len(states.bins), len(states.keys))
        if not sizes:
            keys = learner_pb2.Observations(keys=states.keys)
            present = np.ones(len(states.keys), bool)
            return decode.Decoder(self._table, keys).observations(keys, present).words
        whole = len(states.bins) - len(states.bins) % len(sizes)
        bins = decode.required("bins", states.bins, whole, np.int64).reshape(-1, len(sizes))
        if len(outside := np.argwhere(bins >= sizes)):
            entry, position = outside[0]
            raise invalid(
                f"State {first + entry:,} has {bins[entry, position]} for the feature "
                f"{quoted(space.names[position])}, whose values or bins are numbered from "
                f"0 to {sizes[position] - 1}. Correct the state or the feature."
            )
        return self._table.tabular.codec.encode_bins(bins)

    def _add_model(self, column: pb.SnapshotColumn) -> None:
        values = np.array(column.values, float)
        if fault := _first_fault(values, counts=False):
            raise invalid(f"A number in the model's column {quoted(column.name)} {fault.rule}")
        self._model_bytes += column.ByteSize()
        if self._model_bytes > self._table.capacity.table_megabytes * 2**20:
            raise past_limit(
                f"The learner's model takes more than {self._table.capacity.table_megabytes:,} "
                "megabytes. Raise the server's --max-table-megabytes."
            )
        self._model[column.name].append(values)

    def _add_run(self, run: pb.SnapshotRun) -> None:
        label, figures = decode.read_run(run.run, run.evaluation), [f.name for f in run.figures]
        checks.check_figure_names(figures)
        columns = [(name, getattr(run, name)) for name in RUN_COLUMNS]
        for figure in run.figures:
            columns.append((f"sums of {quoted(figure.name)}", figure.sums))
            columns.append((f"counts of {quoted(figure.name)}", figure.counts))
        rows = np.column_stack(
            [
                decode.required(f"{name} of run {label.id}", values, len(run.episodes), float)
                for name, values in columns
            ]
        )
        for (name, _), column in zip(columns, rows.T, strict=True):
            counts = name in ("episodes", "terminated", "abandoned")
            if fault := _first_fault(column, counts=counts):
                raise invalid(f"A number in the {name} of run {label.id} {fault.rule}")
        ended = rows[:, history.TERMINATED] + rows[:, history.ABANDONED]
        finished = rows[:, history.EPISODES] - rows[:, history.ABANDONED]
        # Rows that stand for several episodes cannot hold more than the table has counted.
        invented = finished.max(initial=0) > 1 and finished.sum() > ended_episodes(self._table)
        overfull = (ended > rows[:, history.EPISODES]).any() or (invented and not label.evaluation)
        restored = self._table.history.run(label)
        if restored.totals.any():
            raise invalid(f"Run {label.id} is listed twice. Remove one of them.")
        if overfull or not restored.restore(rows, figures):
            raise invalid(
                f"The episodes of run {label.id} do not add up. Leave the run as it was exported, "
                "or remove all of it."
            )


def copy(snapshot: Snapshot, request: pb.CopyTableRequest, capacity: Capacity) -> Table:
    head, old = snapshot.head, snapshot.head.settings
    wanted = learner_pb2.OpenTableRequest(
        table=request.new_table,
        features=head.features,
        actions=head.actions,
        settings=request.settings,
        defaults=carried_over(old, request.settings.algorithm),
    )
    specs.check_request(wanted)
    other_learner = request.settings.algorithm not in (0, old.algorithm)
    if other_learner:
        if head.softmax:
            raise _cannot_adopt(request.settings.algorithm, "these are preferences, not returns")
        if not (head.layers and issubclass(LEARNERS[request.settings.algorithm], TabularLearner)):
            raise _cannot_adopt(request.settings.algorithm, "only one of the two has a network")
        snapshot.keep_layers(VISITS + 1)
    head.table, head.counters["scheduled"] = request.new_table, 0
    head.settings.CopyFrom(specs.new_spec(wanted).settings)
    builder = Builder(head, capacity)
    for part in snapshot.parts():
        builder.add(pb.SnapshotPart.FromString(part))
    return builder.adopt() if other_learner else builder.finish()


def _cannot_adopt(algorithm: learner_pb2.Algorithm.ValueType, reason: object) -> Refusal:
    return invalid(
        f"The learner {learner_name(algorithm)} cannot go on from this table's values: {reason}. "
        "Use `qport relearn`, which teaches a new table from the steps that this one kept."
    )


class _Fault(NamedTuple):
    place: Ints
    rule: str  # The end of a sentence.


def _first_fault(numbers: Floats, *, counts: bool) -> _Fault | None:
    """Find a number that no table can hold."""
    if counts:
        wrong = numbers != np.clip(numbers, 0, LARGEST_COUNT).round()
        rule = f"a whole number from 0 to {LARGEST_COUNT:,}"
    else:
        wrong = ~(np.abs(numbers) <= LARGEST)
        rule = f"a finite number between -{LARGEST} and {LARGEST}"
    if not wrong.any():
        return None
    at = np.argwhere(wrong)[0]
    return _Fault(at, f"is {show_number(numbers[*at])}, but must be {rule}. Correct it.")
