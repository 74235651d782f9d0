extends SceneTree
## Small scenes for QportAgent: `-- SCENE` runs that method, and prints what it returns as JSON.

const Scheduler := preload("res://addons/qport/scene/scheduler.gd")


## Counts its steps, and earns 1 for each.
class Counter extends QportAgent:
	var begun := 0
	var acted := 0
	var cell := -1
	var pay := 1.0
	var errors := []

	func _init():
		actions = ["left", "right"]
		features = {cell = 9}
		decide_every = 1
		failed.connect(func(error): errors.append(error.reason))

	func _enter_tree():
		pass  # Having one must not keep the agent from joining.

	func _begin_episode():
		begun += 1
		cell = 0

	func _observe():
		return {cell = cell}

	func _legal_actions():
		return ["right"]

	func _demonstrate():
		return "right"

	func _act(_action):
		acted += 1
		cell = (cell + 1) % 9
		reward += pay


## Kicks a ball that bounces on a floor.
class Kicker extends QportAgent:
	var ball := RigidBody2D.new()
	var path := []

	func _init():
		actions = ["left", "right"]
		features = {"place.x": [-9, 0, 9], "place.y": [50], "falling": 2}
		decide_every = 3
		random_seed = 1
		ball.physics_material_override = PhysicsMaterial.new()
		ball.physics_material_override.bounce = 0.9
		var ground := StaticBody2D.new()
		ground.position.y = 100
		for body in [ball, ground]:
			var collider := CollisionShape2D.new()
			collider.shape = CircleShape2D.new() if body == ball else WorldBoundaryShape2D.new()
			body.add_child(collider)
			add_child(body)

	func _observe():
		return {place = ball.position, falling = ball.linear_velocity.y > 0}

	func _act(action):
		ball.apply_impulse(Vector2(20 if action == "right" else -20, 0))

	func _physics_process(delta):
		reward -= absf(ball.position.x) * delta
		path.append([ball.position.x, ball.position.y, delta])


## Sees nine random numbers.
class Sensor extends QportAgent:
	static var decisions := 0

	func _init():
		actions = ["straight", "left", "right", "brake"]
		fast = false

	func _observe():
		var walls := [randf(), randf(), randf(), randf(), randf(), randf(), randf()]
		return {walls = walls, velocity = Vector2(randf(), randf())}

	func _act(_action):
		decisions += 1


class Forgetful extends QportAgent:
	pass


func _initialize():
	var arguments := Array(OS.get_cmdline_user_args()).filter(func(text): return text[0] != "-")
	var result = await callv(arguments[0], arguments.slice(1))
	print("Result: ", JSON.stringify(result, "", false, true))
	quit()


func spawn(agent, properties := {}, parent: Node = root):
	for name in properties:
		agent.set(name, properties[name])
	parent.add_child(agent)
	return agent


func until(condition):
	while not condition.call():
		await physics_frame


func limit():
	var counter = spawn(Counter.new(), {max_steps = 2})
	await until(func(): return counter.begun == 2)
	return counter.acted


## The game itself ends one episode, and cuts the next short before it resets.
func endings():
	var counter = spawn(Counter.new())
	var scores := []
	counter.episode_ended.connect(scores.append)
	await until(func(): return counter.acted == 1)
	counter.end_episode({coins = 3})
	counter.end_episode({coins = 4})
	counter.reward += 100
	await until(func(): return counter.acted == 3)
	counter.truncate_episode({coins = 5})
	counter.cell = 0
	return scores


func bounce(pace):
	Scheduler.of(self).blocks = pace != "web"
	var kicker = spawn(Kicker.new(), {fast = pace != "slow"})
	await until(func(): return kicker.path.size() >= 60)
	if pace == "interrupted":
		print("Now stop the server.")
		OS.read_string_from_stdin()
	await until(func(): return kicker.path.size() >= 120)
	return kicker.path.slice(0, 120)


func comings():
	var counts := []
	for level in 2:
		var scene := PackedScene.new()
		var empty := Node.new()
		scene.pack(empty)
		empty.free()
		change_scene_to_packed(scene)
		await scene_changed
		var counters := []
		for number in 3:
			counters.append(spawn(Counter.new(), {}, current_scene))
			await until(func(): return counters[number].acted == 1)
		counts.append_array(counters.map(func(counter): return [counter.begun, counter.acted]))
		counters[1].free()
		await until(func(): return counters[2].acted == 2)
	return counts


func sharing():
	var counters := range(50).map(func(_number): return spawn(Counter.new(), {decide_every = 4}))
	await until(func(): return counters[0].acted == 5)
	var requests = counters[0]._client._stream._sequence
	return {acted = counters.map(func(counter): return counter.acted), requests = requests}


func turns():
	var counter = spawn(Counter.new(), {decide_every = 0, fast = false})
	for tick in 10:
		await physics_frame
	var unasked = counter.acted
	counter.request_decision()
	await until(func(): return counter.acted == 1)
	for tick in 10:
		await physics_frame
	return [unasked, counter.acted]


func clocks():
	var read := func():
		return [
			Engine.physics_ticks_per_second, Engine.time_scale, Engine.max_fps,
			Engine.max_physics_steps_per_frame, OS.low_processor_usage_mode_sleep_usec,
			RenderingServer.render_loop_enabled,
		]
	Engine.max_fps = 90
	var before = read.call()
	var counter = spawn(Counter.new(), {decide_every = 6})
	await until(func(): return counter.acted == 10)
	var during = read.call()
	var acted = counter.acted
	await create_timer(10, false).timeout
	var timed = counter.acted - acted
	counter.free()
	await until(func(): return Engine.time_scale == 1)
	return {before = before, during = during, after = read.call(), decisions_in_ten_seconds = timed}


func mistake():
	var fine = spawn(Counter.new())
	var faulty = spawn(Counter.new(), {pay = NAN})
	await until(func(): return fine.acted == 6)
	return {begun = faulty.begun, errors = faulty.errors, others = fine.errors}


## Of four steps, the first has a bad reward.
func slip():
	var counter = spawn(Counter.new(), {pay = NAN})
	await until(func(): return counter.acted == 1)
	counter.pay = 1
	await until(func(): return counter.acted == 4)
	counter.end_episode()


func missing(what):
	match what:
		"observe":
			spawn(Forgetful.new())
		"actions":
			spawn(Counter.new(), {actions = []})
		_:
			spawn(Counter.new())
	await until(func(): return false)


func play():
	var counter = spawn(Counter.new(), {mode = QportAgent.Mode.PLAY})
	await until(func(): return counter.acted == 3 or counter.errors)
	return counter.acted


## The most decisions in one tick. Whoever runs this measures its CPU time.
func crowd(agents, ticks):
	var sensors := range(int(agents)).map(func(_number): return spawn(Sensor.new()))
	await until(func(): return sensors[-1].current_action != "")
	var busiest := 0
	for tick in int(ticks):
		Sensor.decisions = 0
		await physics_frame
		busiest = maxi(busiest, Sensor.decisions)
	return {busiest = busiest}
