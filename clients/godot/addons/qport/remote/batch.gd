extends RefCounted
## The calls of one request.

const Schema := preload("../schema.gd")

## With the most features and actions that a table may have, this stays under the message limit.
const MAX_CALLS := 2048

enum Ending { NONE, TERMINATED, TRUNCATED, ABANDONED }

var calls: Array[Call] = []
var sequence: int
## It was on a connection that broke, so the server may have learned it.
var in_doubt := false

var _figure_names: Variant


## One episode of one game. Each has its own id, so an ending and a new start share a request.
class Episode:
	var id: int
	## The sequence number of the batch that holds its latest call, or 0 once that is answered.
	var waiting_in := 0
	# How it stood after its last reply, or for a demonstration, after its last call.
	var seen: Schema.Seen
	var action := 0
	var score := 0.0
	var steps := 0


## One call of a game, and in time its answer.
class Call:
	## Whether it has been answered or refused.
	var done := false
	var action := ""
	var error: QportError

	var game: Variant
	var episode: Episode
	var seen: Schema.Seen
	var reward := 0.0
	var ending := Ending.NONE
	## Null for a call whose figures the server does not read.
	var figures: Variant
	# For a demonstration: where this step began, and what the player did there.
	var before: Schema.Seen
	var taken := 0


## Adds a call if it fits: an episode appears once, and all endings name the same figures.
func add(entry: Call) -> bool:
	if calls.size() == MAX_CALLS or entry.episode.waiting_in == sequence:
		return false
	if entry.figures != null:
		var names: Array = entry.figures.keys().map(str)
		names.sort()
		if _figure_names != null and names != _figure_names:
			return false
		_figure_names = names
	calls.append(entry)
	entry.episode.waiting_in = sequence
	return true


func play_request(schema: Schema) -> Dictionary:
	var request := _outcomes()
	request.merge(observations(calls.map(func(entry: Call) -> Variant: return entry.seen), schema))
	return request


func learn_request(schema: Schema) -> Dictionary:
	var request := _outcomes()
	var before := calls.map(func(entry: Call) -> Variant: return entry.before)
	var after := calls.map(func(entry: Call) -> Variant: return entry.seen)
	request.observations = observations(before, schema)
	request.next_observations = observations(after, schema)
	request.actions = PackedInt32Array(calls.map(func(entry: Call) -> int: return entry.taken))
	return request


## Describes unfinished episodes to a new stream.
static func running_games(episodes: Array, schema: Schema) -> Dictionary:
	var rows := []
	var games := {
		game_ids = PackedInt64Array(),
		actions = PackedInt32Array(),
		scores = PackedFloat64Array(),
		steps = PackedInt64Array(),
	}
	for episode: Episode in episodes:
		rows.append(episode.seen)
		games.game_ids.append(episode.id)
		games.actions.append(episode.action)
		games.scores.append(episode.score)
		games.steps.append(episode.steps)
	games.observations = observations(rows, schema)
	return games


static func observations(rows: Array, schema: Schema) -> Dictionary:
	var features := PackedFloat64Array()
	var keys := PackedStringArray()
	var legal := PackedByteArray()
	var anything := PackedByteArray()
	anything.resize(schema.actions.size())
	anything.fill(1)
	for seen: Schema.Seen in rows:
		features.append_array(seen.values)
		if seen.values.is_empty():
			keys.append(seen.key)
		legal.append_array(anything if seen.legal.is_empty() else seen.legal)
	return {features = features, keys = keys, legal = legal if 0 in legal else PackedByteArray()}


## The columns that playing and learning share.
func _outcomes() -> Dictionary:
	var ids := PackedInt64Array()
	var rewards := PackedFloat64Array()
	var endings := PackedByteArray()
	for entry in calls:
		ids.append(entry.episode.id)
		rewards.append(entry.reward)
		endings.append(entry.ending)
	var request := {game_ids = ids, rewards = rewards}
	for ending: int in [Ending.TERMINATED, Ending.TRUNCATED, Ending.ABANDONED]:
		if ending in endings:
			var flags := Array(endings).map(func(other: int) -> int: return int(other == ending))
			request[Ending.find_key(ending).to_lower()] = PackedByteArray(flags)
	if _figure_names:
		request.figures = _figure_names.map(_figure)
	return request


func _figure(name: String) -> Dictionary:
	var values := PackedFloat64Array()
	for entry in calls:
		values.append(entry.figures[name] if entry.figures else 0.0)
	return {name = name, values = values}
