class_name QportClient
extends RefCounted
## Plays any number of games that learn into one table. [QportAgent] uses it for you.
##
## No call waits for the server. Each returns a Call, whose [code]done[/code],
## [code]action[/code] and [code]error[/code] are filled in by [method poll] or [method wait].
## The calls made between two polls travel together.

const Batch := preload("remote/batch.gd")
const Connection := preload("remote/connection.gd")
const Opening := preload("remote/opening.gd")
const Schema := preload("schema.gd")
const Stream := preload("remote/stream.gd")
const Call := Batch.Call

const MAX_GAMES := 65_536
const MAX_WAITING := 131_072
## The options, with their defaults. An empty server, token or ca is read from the environment.
const OPTIONS := {
	features = {},
	actions = [],
	learner = "",
	settings = {},
	evaluate = false,
	demonstrate = false,
	seed = -1,
	label = "",
	server = "",
	token = "",
	ca = "",
	patience = INF,
}
const _SHORTEST_NAP_USEC := 20
const _LONGEST_NAP_USEC := 5000

## A call was refused. Its game stands where it stood, but a refused ending abandons the episode.
signal refused(error: QportError, game: Variant)

## Why the client has stopped for good, if it has.
var failure: QportError:
	get: return _stream.failure
## Whether the server has confirmed the table.
var is_open: bool:
	get: return not _stream.opened.is_empty()
## Whether there is a connection to the server just now.
var is_online: bool:
	get: return _connection.is_open
var url: String:
	get: return _connection.url
## Whether opening made the table.
var created: bool:
	get: return _stream.opened.get("created", 0) != 0
## How many transitions the table had learned from when it was opened.
var transitions: int:
	get: return _stream.opened.get("transitions", 0)
## In an evaluation, how many actions were chosen in a state never learned from.
var unseen: int:
	get: return _stream.unseen

var _schema: Schema
var _connection: Connection
var _stream: Stream
## The running episode of each game.
var _episodes := {}
var _last_id := 0
var _closed := false


## Starts to create the table, or to join it. See [constant OPTIONS].
func _init(table: String, given: Dictionary) -> void:
	var options := given.merged(OPTIONS)
	_schema = Schema.new(options.features, options.actions)
	_connection = Connection.new(options.server, options.token, options.ca)
	var label: String = options.label if options.label else table
	var header := {table = table, run = {id = _random_id(), game = label}}
	if options.demonstrate:
		_last_id = _random_id()  # All who demonstrate to a table share its game ids.
	else:
		header.merge({evaluate = options.evaluate, refuse_in_reply = true})
		if options.seed >= 0:
			header.seed = options.seed
	var opening := Opening.new(table, _schema, options)
	_stream = Stream.new(_connection, _schema, opening.request, header)
	_stream.patience = options.patience
	_stream.demonstrating = options.demonstrate
	_stream.refused.connect(_on_refused)
	for error: QportError in [_unknown_option(given), opening.error, _connection.error]:
		if error and not failure:
			_stream.stop(error)


## Reports what a game sees and what its last action earned, and asks for its next action.
## [param legal] is the names of the actions allowed, or null for all.
func act(observation: Variant, reward := 0.0, legal: Variant = null, game: Variant = 0) -> Call:
	return _send(_entry(game, _schema.see(observation, legal), reward))


## For a client opened with [code]demonstrate[/code]: as [method act], but a player has chosen.
func demonstrate(
	observation: Variant, action: String, reward := 0.0, legal: Variant = null, game: Variant = 0
) -> Call:
	var entry := _entry(game, _schema.see(observation, legal), reward)
	entry.action = action
	return _send(entry)


## The episode ended by the game's own rules, so nothing follows this reward.
func end(reward := 0.0, figures := {}, game: Variant = 0) -> Call:
	return _finish(_entry(game, _schema.blank(), reward), Batch.Ending.TERMINATED, figures)


## The episode was cut short, by a time limit say, so its last state keeps its value.
func truncate(
	observation: Variant, reward := 0.0, legal: Variant = null, figures := {}, game: Variant = 0
) -> Call:
	var entry := _entry(game, _schema.see(observation, legal), reward)
	return _finish(entry, Batch.Ending.TRUNCATED, figures)


## The game broke or left, so nothing is learned from its last action.
func abandon(game: Variant = 0) -> void:
	if game in _episodes and not failure:
		_stream.abandon(_episodes[game])
	_episodes.erase(game)


## Sends what is waiting and reads what has come, without blocking.
func poll() -> void:
	if not _closed:
		_stream.poll()


## Polls until every call is done, and returns whether they are. A web export cannot wait.
func wait(seconds := INF) -> bool:
	var started := Time.get_ticks_usec()
	poll()
	while not (_closed or failure or is_open and _stream.waiting == 0):
		var waited := Time.get_ticks_usec() - started
		if waited >= seconds * 1e6 or OS.has_feature("web"):
			return false
		# A socket cannot be waited on. Naps that grow with the wait add at most an eighth to it.
		OS.delay_usec(clampi(waited >> 3, _SHORTEST_NAP_USEC, _LONGEST_NAP_USEC))
		poll()
	return true


## Abandons the running episodes and delivers every call. Returns why it could not, or null.
func close(seconds := INF) -> QportError:
	for game: Variant in _episodes.keys():
		abandon(game)
	if _stream.waiting > 0 and not wait(seconds):
		var message := "%d calls had not reached the server at %s." % [_stream.waiting, url]
		_stream.stop(QportError.new(message, "REASON_UNSPECIFIED", "UNAVAILABLE"))
	_connection.close()
	_closed = true
	return failure


func _entry(game: Variant, seen: Schema.Seen, reward: float) -> Call:
	var entry := Call.new()
	entry.game = game
	entry.seen = seen
	entry.reward = reward
	entry.error = seen.error
	return entry


func _finish(entry: Call, ending: Batch.Ending, figures: Dictionary) -> Call:
	entry.ending = ending
	entry.figures = {}
	for name: Variant in figures:
		var value: Variant = figures[name]
		entry.figures[str(name)] = value
		if not (value is float or value is int or value is bool):
			var message := 'Figure "%s" is %s, but it must be a number.' % [name, var_to_str(value)]
			entry.error = QportError.new(message, "REASON_BAD_FIGURE")
	_send(entry)
	if entry.error:
		abandon(entry.game)
	_episodes.erase(entry.game)
	return entry


func _send(entry: Call) -> Call:
	entry.episode = _episodes.get(entry.game)
	if not entry.error:
		entry.error = _objection(entry)
	if entry.error:
		entry.done = true
		_on_refused(entry)
		return entry
	# A lone game's episodes each start a request, as in every other client, so seeds agree.
	var apart := _episodes.is_empty()
	if not entry.episode:
		_last_id += 1
		entry.episode = Batch.Episode.new()
		entry.episode.id = _last_id
		_episodes[entry.game] = entry.episode
	if _stream.demonstrating:
		_record(entry)
	else:
		_stream.submit(entry, apart)
	return entry


## A demonstrated step is known once the call after it shows where it led.
func _record(entry: Call) -> void:
	entry.before = entry.episode.seen
	entry.taken = entry.episode.action
	entry.episode.seen = entry.seen
	entry.episode.action = _schema.actions.find(entry.action)
	if entry.before:
		_stream.submit(entry)
	else:
		entry.done = true


func _objection(entry: Call) -> QportError:
	if failure:
		return failure
	if _closed:
		return _out_of_turn("This client is closed. Make a new one.")
	if _stream.waiting >= MAX_WAITING:
		return _past_limit("131,072 calls are waiting for the server. Wait before making more.")
	if not entry.episode and _episodes.size() >= MAX_GAMES:
		return _past_limit("65,536 games are in mid-episode. End or abandon those that are over.")
	if entry.ending:
		return null
	if _stream.demonstrating:
		return null if entry.action in _schema.actions else _schema.unknown_action(entry.action)
	if entry.action:
		return _out_of_turn("This client chooses its own actions. Open one with `demonstrate`.")
	if entry.episode and entry.episode.waiting_in:
		return _out_of_turn("Game %s is still waiting for its last action." % [entry.game])
	return null


func _on_refused(entry: Call) -> void:
	if entry.error != failure:
		refused.emit(entry.error, entry.game)


func _unknown_option(given: Dictionary) -> QportError:
	for name: String in given:
		if name not in OPTIONS:
			var known := ", ".join(OPTIONS.keys())
			return QportError.new('Option "%s" is not one of %s.' % [name, known])
	return null


func _out_of_turn(message: String) -> QportError:
	return QportError.new(message, "REASON_UNSPECIFIED", "FAILED_PRECONDITION")


func _past_limit(message: String) -> QportError:
	return QportError.new(message, "REASON_PAST_LIMIT", "RESOURCE_EXHAUSTED")


## The game's own generator may be seeded, and is not ours to draw from.
func _random_id() -> int:
	var generator := RandomNumberGenerator.new()
	return generator.randi() << 30 | generator.randi()
