class_name QportAgent
extends Node
## A character that learns. Extend it, set [member actions], and write [method _observe].
##
## Add to [member reward] whenever it earns something, and call [method end_episode] when it wins or
## dies. Agents decide at the start of a physics tick, before any other node's
## [code]_physics_process[/code], and may enter and leave the tree at any time.

const Schema := preload("schema.gd")
const Scheduler := preload("scene/scheduler.gd")

## [code]AUTO[/code] plays [member policy] if there is one, and trains if not.
## [code]DEMONSTRATE[/code] teaches the table what [method _demonstrate] does.
enum Mode { AUTO, TRAIN, EVALUATE, PLAY, DEMONSTRATE }

signal episode_ended(score: float)
## Something was refused. It has been printed too.
signal failed(error: QportError)

@export var mode := Mode.AUTO:
	set(value):
		if value != mode:
			_leave_table()
		mode = value
## The names of what it can do.
@export var actions := PackedStringArray()
## Agents with the same table learn together. Empty means the name of the agent's script.
@export var table := ""
## A file from [code]qport export TABLE --policy[/code].
@export_file("*.json") var policy := ""
## Physics ticks between decisions. With 0, it decides only after [method request_decision].
@export_range(0, 60, 1, "or_greater") var decide_every := 6
## The decisions after which an episode is cut short. 0 means no limit.
@export_range(0, 10000, 1, "or_greater") var max_steps := 0
## While training, run the game as fast as the machine can. Each physics tick stays the same.
@export var fast := true

@export_group("Learning")
## For features that are not to be learned from as they are: by name, a count or bin edges.
@export var features := {}
## Such as "planner". Empty leaves the choice to the server.
@export var learner := ""
## Such as [code]{"discount": 0.9}[/code].
@export var settings := {}
## Makes the random choices repeatable, and seeds a new table. -1 means no seed.
@export var random_seed := -1
## Such as ws://127.0.0.1:8052/v1. Empty means QPORT_SERVER, and then that address.
@export var server := ""

## What it has earned since its last decision. Add to it.
var reward := 0.0
## Its latest decision, or "" before the first of an episode.
var current_action := ""
## The sum of this episode's rewards, up to its latest decision.
var score := 0.0
## This episode's decisions so far.
var steps := 0
## The server's token, where QPORT_TOKEN cannot give it. Not exported, to keep it out of scenes.
var token := ""

var _scheduler: Scheduler
var _client: QportClient
var _player: QportPolicy
var _call: QportClient.Call
var _must_begin := true
var _requested := false
var _stopped := false


## Return what it sees: a Dictionary of numbers, bools, vectors and arrays of them, with the same
## names every time. Or return a String that names the state.
func _observe() -> Variant:
	_stop(QportError.new("%s has no _observe(). Write one that returns what it sees." % get_path()))
	return null


## Called with each decision. You may read [member current_action] instead.
func _act(_action: String) -> void:
	pass


## Put the game at its start. Called when the agent joins, and after each ending.
func _begin_episode() -> void:
	pass


## Return the names of the actions that are allowed now.
func _legal_actions() -> Variant:
	return null


## For the DEMONSTRATE mode: return the action that the player's keys ask for.
func _demonstrate() -> String:
	_stop(QportError.new("%s has no _demonstrate(). Write one that reads the keys." % get_path()))
	return ""


## The episode ended by the game's own rules. [param figures] are numbers to chart, by name.
func end_episode(figures := {}) -> void:
	if steps > 0 and _client:
		_client.end(reward, figures, get_instance_id())
	_close_episode()


## The episode was cut short, by a time limit say. It observes at once, before anything resets.
func truncate_episode(figures := {}) -> void:
	if steps > 0 and _client:
		_client.truncate(_observe(), reward, _legal_actions(), figures, get_instance_id())
	_close_episode()


## Decide at the next physics tick.
func request_decision() -> void:
	_requested = true


## Returns [member mode], with AUTO settled.
func current_mode() -> Mode:
	if mode != Mode.AUTO:
		return mode
	return Mode.PLAY if policy else Mode.TRAIN


# Unlike _enter_tree, this still runs when a subclass has one of its own.
func _notification(what: int) -> void:
	if what == NOTIFICATION_ENTER_TREE:
		_scheduler = Scheduler.of(get_tree())
		_scheduler.join(self)
	elif what == NOTIFICATION_EXIT_TREE:
		_leave_table()
		if is_instance_valid(_scheduler):
			_scheduler.leave(self)


## Returns whether it now waits for the server. [param turn] counts this agent's ticks.
func _qport_tick(turn: int) -> bool:
	if _stopped:
		return false
	if _must_begin:
		# The first observation waits for a later tick, by when physics has caught up.
		_must_begin = false
		_begin_episode()
		return false
	if not _requested and (decide_every <= 0 or turn % decide_every != 0):
		return false
	if max_steps > 0 and steps >= max_steps:
		truncate_episode()
		return false
	_requested = false
	var observation: Variant = _observe()
	if _stopped or _must_begin or not (_client or _player or _join_table(observation)):
		return false
	return _decide(observation)


## Whether the tick must still wait. A player waits only for a server to send the play to.
func _qport_waits() -> bool:
	if not _call or _client.failure:
		return false
	if current_mode() == Mode.DEMONSTRATE:
		return not (_client.is_open and _client.is_online)
	return not _call.done


func _qport_answer() -> void:
	var answered := _call
	_call = null
	if not answered:
		return
	if _client.failure:
		_stop(_client.failure)
	elif answered.error:
		_abandon()  # A refused step would leave a gap in the episode, so another takes its place.
	else:
		_take(answered.action)


func _qport_report(error: QportError, fatal := false) -> void:
	_scheduler.report(error, fatal)
	failed.emit(error)


func _decide(observation: Variant) -> bool:
	var earned := reward if steps > 0 else 0.0
	reward = 0.0
	score += earned
	steps += 1
	var legal: Variant = _legal_actions()
	if _player:
		var action := _player.act(observation, legal)
		if action:
			_take(action)
		else:
			_qport_report(_player.error)
	elif current_mode() == Mode.DEMONSTRATE:
		var shown := _demonstrate()
		if not _stopped:
			_call = _client.demonstrate(observation, shown, earned, legal, get_instance_id())
	else:
		_call = _client.act(observation, earned, legal, get_instance_id())
	return _call != null


func _take(action: String) -> void:
	current_action = action
	_act(action)


func _join_table(observation: Variant) -> bool:
	if current_mode() == Mode.PLAY:
		return _join_policy()
	if actions.is_empty():
		_stop(QportError.new("%s has no actions. Set them in the inspector." % get_path()))
		return false
	var options := {
		features = Schema.features_of(observation, features),
		actions = actions,
		learner = learner,
		settings = settings,
		evaluate = current_mode() == Mode.EVALUATE,
		demonstrate = current_mode() == Mode.DEMONSTRATE,
		seed = random_seed,
		server = server,
		token = token,
	}
	var script_name: String = get_script().resource_path.get_file().get_slice(".", 0)
	_client = _scheduler.client_for(table if table else script_name, options)
	return true


func _join_policy() -> bool:
	var loaded := _scheduler.policy_at(policy, random_seed)
	if loaded.actions.is_empty():
		_stop(loaded.error)
	elif actions and actions != loaded.actions:
		var message := "%s has the actions %s, but %s has %s. Export this agent's table."
		_stop(QportError.new(message % [policy, loaded.actions, get_path(), actions]))
	else:
		_player = loaded
	return not _stopped


func _close_episode() -> void:
	var ran := steps > 0
	var final_score := score + reward
	_forget_episode()
	if ran:
		_scheduler.count_episode(final_score)
		episode_ended.emit(final_score)


func _abandon() -> void:
	if _client:
		_client.abandon(get_instance_id())
	_forget_episode()


func _forget_episode() -> void:
	_must_begin = true
	_call = null
	current_action = ""
	reward = 0.0
	score = 0.0
	steps = 0


func _leave_table() -> void:
	_abandon()
	_client = null
	_player = null
	_stopped = false


func _stop(error: QportError) -> void:
	if not _stopped:
		_stopped = true
		_qport_report(error, current_mode() != Mode.PLAY)
