extends RefCounted
## Delivers calls in order and exactly once, over as many connections as that takes.

const Batch := preload("batch.gd")
const Connection := preload("connection.gd")
const Schema := preload("../schema.gd")
const Wire := preload("wire.gd")

const _MAX_IN_FLIGHT := 4
## A longer gap between two polls is a breakpoint or a sleep, and is not held against the server.
const _LONGEST_POLL_MSEC := 100
const _WAYS_OUT := {
	REASON_TABLE_DIFFERS = " In Godot, give the agent another `table`, or undo the change.",
	REASON_SETTING_DIFFERS = " In Godot, take it out of `settings`, or choose another `table`.",
}

## One call was refused, and the stream goes on.
signal refused(entry: Batch.Call)

## The server's OpenTableResponse, once it has come.
var opened := {}
## Set once the stream has stopped for good.
var failure: QportError
## How many calls have no answer yet.
var waiting := 0
var unseen := 0
## How many seconds the server may owe an answer.
var patience := INF
## Whether the calls are demonstrations, which go to Learn rather than to Play.
var demonstrating := false

var _connection: Connection
var _schema: Schema
var _opening: Dictionary
## The fields that are read from a connection's first request.
var _header: Dictionary
var _client_id := 0
var _sequence := 0
## Unanswered batches, oldest first. The first _written of them are on the connection.
var _batches: Array[Batch] = []
var _written := 0
## The batch that still takes calls. Each poll seals it, so timing cannot change a seeded run.
var _filling: Batch
var _header_sent := false
## The episodes that the server has started and not ended, as a set.
var _running := {}
var _silent_msec := 0
var _polled_at := Time.get_ticks_msec()


func _init(connection: Connection, schema: Schema, opening: Dictionary, header: Dictionary) -> void:
	_connection = connection
	_schema = schema
	_opening = opening
	_header = header
	connection.opened.connect(_on_opened)
	connection.received.connect(_on_received)
	connection.broke.connect(_on_broke)
	connection.failed.connect(stop)


## With [param apart], the call does not join those before it.
func submit(entry: Batch.Call, apart := false) -> void:
	waiting += 1
	if _filling and not apart and _filling.add(entry):
		return
	_sequence += 1
	_filling = Batch.new()
	_filling.sequence = _sequence
	_filling.add(entry)
	_batches.append(_filling)


## Ends an episode that the server may know of, and teaches nothing.
func abandon(episode: Batch.Episode) -> void:
	if not episode.seen and not episode.waiting_in:
		return
	var entry := Batch.Call.new()
	entry.episode = episode
	entry.seen = _schema.blank()
	entry.before = entry.seen
	entry.ending = Batch.Ending.ABANDONED
	submit(entry)


func poll() -> void:
	if failure:
		return
	_write()
	_connection.poll()
	_write()
	_count_silence()


func stop(error: QportError) -> void:
	error.message += _WAYS_OUT.get(error.reason, "")
	failure = error
	_connection.close()
	for batch in _batches:
		for entry in batch.calls:
			entry.error = error
			entry.done = true
	_batches.clear()
	waiting = 0


func _write() -> void:
	_filling = null
	while _connection.is_open and _client_id and _written < mini(_batches.size(), _MAX_IN_FLIGHT):
		var batch := _batches[_written]
		var build := batch.learn_request if demonstrating else batch.play_request
		var request: Dictionary = build.call(_schema)
		request.stamp = {client_id = _client_id, sequence = batch.sequence}
		if not _header_sent:
			request.merge(_header)
			if _running:
				request.resume = Batch.running_games(_running.keys(), _schema)
		_connection.send({"learn" if demonstrating else "play": request})
		_header_sent = true
		_written += 1


func _count_silence() -> void:
	var now := Time.get_ticks_msec()
	if waiting > 0 or not opened:
		_silent_msec += mini(now - _polled_at, _LONGEST_POLL_MSEC)
	_polled_at = now
	if _silent_msec > patience * 1000 and not failure:
		var message := (
			"No qport server has answered at %s for %s s. " % [_connection.url, patience]
			+ "Everything that it answered is stored. Start one with qport-server."
		)
		stop(QportError.new(message, "REASON_UNSPECIFIED", "UNAVAILABLE"))


func _on_opened() -> void:
	if not _client_id:
		_connection.send({open_table = _opening})


func _on_broke() -> void:
	for batch: Batch in _batches.slice(0, _written):
		batch.in_doubt = true
	_written = 0
	_header_sent = false


func _on_received(response: Dictionary) -> void:
	if "refusal" in response:
		_on_refusal(Wire.error_of(response.refusal[0]))
		return
	_silent_msec = 0
	if "open_table" in response:
		opened = opened if opened else response.open_table[0]
		_client_id = response.open_table[0].client_id
		_opening.must_exist = true
	elif demonstrating:
		_take_answered()
	else:
		_on_actions(response.play[0])


func _on_refusal(error: QportError) -> void:
	var first: Batch = _batches[0] if _written > 0 else null
	if error.reason == "REASON_CLIENT_FORGOTTEN" and first and not first.in_doubt:
		_client_id = 0
		_written = 0
	elif demonstrating and first and error.code == "INVALID_ARGUMENT":
		# Learn refuses whole requests, and the server reads none of those that follow.
		var calls := _take_answered()
		_written = 0
		for entry in calls:
			_refuse(entry, error)
	elif error.code not in ["UNAVAILABLE", "CANCELLED"]:
		stop(error)
		return
	_connection.drop()


func _on_actions(reply: Dictionary) -> void:
	var calls := _take_answered()
	var actions: PackedInt32Array = reply.actions.to_int32_array()
	unseen += reply.get("unseen", 0)
	for refusal: Dictionary in reply.get("refusals", []):
		_refuse(calls[refusal.get("entry", 0)], Wire.error_of(refusal))
	for place in calls.size():
		var entry := calls[place]
		if entry.error:
			continue
		var episode := entry.episode
		if entry.ending:
			_running.erase(episode)
			continue
		if episode.seen:
			episode.score += entry.reward
			episode.steps += 1
		_running[episode] = true
		episode.seen = entry.seen
		episode.action = actions[place]
		entry.action = _schema.actions[episode.action]


func _take_answered() -> Array[Batch.Call]:
	var batch: Batch = _batches.pop_front()
	_written -= 1
	waiting -= batch.calls.size()
	for entry in batch.calls:
		entry.done = true
		if entry.episode.waiting_in == batch.sequence:
			entry.episode.waiting_in = 0
	return batch.calls


func _refuse(entry: Batch.Call, error: QportError) -> void:
	entry.error = error
	if entry.ending in [Batch.Ending.TERMINATED, Batch.Ending.TRUNCATED]:
		abandon(entry.episode)  # Its game has moved on.
	refused.emit(entry)
