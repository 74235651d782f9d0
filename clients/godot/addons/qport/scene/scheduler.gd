extends Node
## Runs every agent at the start of each physics tick, and holds the game until they have answers.
##
## The first agent puts it under the root, where it and its connections outlive every scene.

const Clock := preload("clock.gd")
const Flags := preload("flags.gd")

## After this long without an answer, the game is paused rather than blocked, so that its window
## stays alive. Either way, no tick runs without its decisions.
const _BLOCK_SECONDS := 0.25
const _CLOSE_SECONDS := 5.0
const _NOTICE_MSEC := 1000
const _PROGRESS_MSEC := 5000
const _META := &"qport_scheduler"

## Whether it may block at all. In a browser, nothing arrives until the frame has ended.
var blocks := not OS.has_feature("web")

## Each agent, with how many ticks its turn is shifted by when it plays a policy.
var _agents := {}
var _joined := 0
var _newcomers: Array[QportAgent] = []
var _asking: Array = []
var _clients := {}
var _policies := {}
var _tick := 0
var _clock := Clock.new()
var _flags := Flags.new(OS.get_cmdline_user_args())
var _wants_speed := false
var _paused_by_us := false
var _held_since := -1
var _noticed := false
var _reported := {}
var _steps := 0
var _scores: Array[float] = []
var _progress_at := Time.get_ticks_msec()


static func of(tree: SceneTree) -> Node:
	if not tree.has_meta(_META):
		var scheduler: Node = new()
		tree.set_meta(_META, scheduler)
		tree.root.add_child.call_deferred(scheduler, false, INTERNAL_MODE_FRONT)
	return tree.get_meta(_META)


func _init() -> void:
	name = "Qport"
	process_mode = PROCESS_MODE_ALWAYS
	process_physics_priority = -(1 << 30)


func _ready() -> void:
	if _flags.error:
		report(_flags.error, true)


func _physics_process(_delta: float) -> void:
	if _held_since < 0:
		_run_agents()
	for client: QportClient in _clients.values():
		client.poll()
	var late := _late_client()
	if late:
		_hold(late)
		return
	_release()
	var answered := _asking
	_asking = []
	_steps += answered.size()
	for agent: Variant in answered:
		if is_instance_valid(agent):
			agent._qport_answer()
	if _steps >= _flags.steps:
		get_tree().quit()


func _process(_delta: float) -> void:
	_clock.run(_wants_speed and not _noticed)
	if Time.get_ticks_msec() - _progress_at >= _PROGRESS_MSEC:
		_print_progress()


func _exit_tree() -> void:
	_clock.run(false)
	_print_progress()
	for client: QportClient in _clients.values():
		# A game that quits while it waits for the server has been told so already.
		var error := client.close(_CLOSE_SECONDS if client.is_online else 0.0)
		if error and not _noticed:
			report(error)


func join(agent: QportAgent) -> void:
	_agents[agent] = _joined
	_joined += 1
	_newcomers.append(agent)


func leave(agent: QportAgent) -> void:
	_agents.erase(agent)
	_newcomers.erase(agent)


## Agents that describe a table in the same way share a client, and so a message.
func client_for(table: String, options: Dictionary) -> QportClient:
	var key := [table, options.duplicate(true)]
	if key not in _clients:
		_clients[key] = QportClient.new(table, options)
		_clients[key].refused.connect(_on_refused)
	return _clients[key]


func policy_at(path: String, random_seed: int) -> QportPolicy:
	if path not in _policies:
		_policies[path] = QportPolicy.from_file(path)
		if random_seed >= 0:
			_policies[path].random.seed = random_seed
	return _policies[path]


func count_episode(score: float) -> void:
	if _clients:
		_scores.append(score)


## Prints each kind of error once, since a fast game would repeat it thousands of times.
## Without a window nobody would see the agents stand still, so a [param fatal] one ends the run.
func report(error: QportError, fatal := false) -> void:
	var kind := error.message if fatal or error.reason == "REASON_BAD_REQUEST" else error.reason
	if kind not in _reported:
		_reported[kind] = true
		push_error(str(error))
	if fatal and DisplayServer.get_name() == "headless":
		get_tree().quit(1)


func _run_agents() -> void:
	for agent in _newcomers:
		_flags.apply(agent)
	_newcomers.clear()
	if not get_tree().paused:
		_tick += 1
	var hurried := false
	var watched := false
	for agent: Variant in _agents.keys():
		if not is_instance_valid(agent) or agent not in _agents or not agent.can_process():
			continue
		var mode: QportAgent.Mode = agent.current_mode()
		var trains: bool = mode == QportAgent.Mode.TRAIN and not agent._stopped
		hurried = hurried or trains and agent.fast
		watched = watched or trains and not agent.fast or mode == QportAgent.Mode.DEMONSTRATE
		# Agents that ask the server share a tick and a message. The others share out the work.
		var shift: int = _agents[agent] if mode == QportAgent.Mode.PLAY else 0
		if agent._qport_tick(_tick + shift):
			_asking.append(agent)
	_wants_speed = hurried and not watched


## Returns a client that still owes an agent its action.
func _late_client() -> QportClient:
	for agent: Variant in _asking:
		if not is_instance_valid(agent) or not agent._qport_waits():
			continue
		var client: QportClient = agent._client
		if blocks and _held_since < 0 and client.is_online:
			client.wait(_BLOCK_SECONDS)
		if agent._qport_waits():
			return client
	return null


func _hold(late: QportClient) -> void:
	if _held_since < 0:
		_held_since = Time.get_ticks_msec()
		_paused_by_us = not get_tree().paused
		get_tree().paused = true
	elif not _noticed and Time.get_ticks_msec() - _held_since >= _NOTICE_MSEC:
		_noticed = true
		var advice := "" if late.is_online else " Start one with qport-server."
		print("qport: the game is paused until the server answers at %s.%s" % [late.url, advice])


func _release() -> void:
	if _paused_by_us:
		get_tree().paused = false
	if _noticed:
		print("qport: the game goes on.")
	_paused_by_us = false
	_noticed = false
	_held_since = -1


func _on_refused(error: QportError, game: Variant) -> void:
	var agent := instance_from_id(game) as QportAgent if game is int else null
	if agent:
		agent._qport_report(error)
	else:
		report(error)


func _print_progress() -> void:
	_progress_at = Time.get_ticks_msec()
	if _scores and _steps > 0:
		var mean: float = _scores.reduce(_add) / _scores.size()
		print("qport: %d steps, mean score %.2f over %d episodes" % [_steps, mean, _scores.size()])
	_scores.clear()


static func _add(a: float, b: float) -> float:
	return a + b
