extends Node2D
## Twelve cars teach themselves to race. Once POLICY exists, they drive by it with no server.

const Car := preload("car.gd")
const Racer := preload("racer.gd")
const Track := preload("track.gd")

const POLICY := "res://example/racer.policy.json"
const CARS := 12
const SPARK_MSEC := 500.0
const CHART := Rect2(852, 18, 276, 44)
const CHART_POINTS := 92

@export var track_number := 7

var _track := Track.new()
var _racers: Array[Racer] = []
var _overlay := Node2D.new()
## Each recent crash's place, colour and time.
var _sparks: Array[Dictionary] = []
var _scores: Array[float] = []
var _crashes := 0
var _laps := 0
var _best_lap := INF


func _ready() -> void:
	process_mode = PROCESS_MODE_ALWAYS  # The keys and the title work while it waits for the server.
	seed(track_number)
	_track.generate(track_number)
	add_child(_track)
	for number in CARS:
		_add_car(number)
	_overlay.draw.connect(_draw_overlay)
	add_child(_overlay)
	RenderingServer.frame_pre_draw.connect(_overlay.queue_redraw)


func _unhandled_key_input(event: InputEvent) -> void:
	if not event.is_pressed() or event.is_echo():
		return
	if event.keycode == KEY_SPACE:
		for racer in _racers:
			racer.fast = not racer.fast
	elif event.keycode == KEY_N:
		for racer in _racers:
			racer.truncate_episode()
		track_number += 1
		_track.generate(track_number)
		_best_lap = INF


func _exit_tree() -> void:
	print(_tally())


func _add_car(number: int) -> void:
	var car := Car.new()
	car.process_mode = PROCESS_MODE_PAUSABLE
	car.track = _track
	car.color = Color.from_ok_hsl(float(number) / CARS, 1.0, 0.72)
	car.shows_rays = number == 0
	car.crashed.connect(_on_crash.bind(car))
	car.lapped.connect(_on_lap)
	car.respawn()
	var racer := Racer.new()
	racer.fast = DisplayServer.get_name() == "headless"
	racer.policy = POLICY if FileAccess.file_exists(POLICY) else ""
	racer.episode_ended.connect(_on_episode)
	_racers.append(racer)
	car.add_child(racer)
	add_child(car)


func _on_crash(car: Car) -> void:
	_crashes += 1
	_sparks = _sparks.slice(-CARS)
	_sparks.append({place = car.position, color = car.color, time = Time.get_ticks_msec()})


func _on_lap(seconds: float) -> void:
	_laps += 1
	_best_lap = minf(_best_lap, seconds)


func _on_episode(score: float) -> void:
	_scores = _scores.slice(1 - CHART_POINTS)
	_scores.append(maxf(score, 0))


func _draw_overlay() -> void:
	for spark in _sparks:
		var age := minf((Time.get_ticks_msec() - spark.time) / SPARK_MSEC, 1)
		for ray in 10:
			var reach := Vector2.from_angle(TAU * ray / 10) * (6 + 30 * sqrt(age))
			var color := Color(spark.color, 1 - age)
			_overlay.draw_line(spark.place + reach * 0.6, spark.place + reach, color, 2, true)
	for place in _scores.size():
		var height := 1 + CHART.size.y * _scores[place] / maxf(_scores.max(), 20)
		var corner := Vector2(CHART.position.x + place * 3, CHART.end.y - height)
		_overlay.draw_rect(Rect2(corner, Vector2(2, height)), Color("22d3ee"))
	_write(Vector2(24, 38), _title(), 24, Color.WHITE)
	_write(Vector2(24, 62), _tally())
	_write(Vector2(CHART.position.x, CHART.end.y + 18), "distance covered in each run", 13)
	_write(Vector2(24, 632), "Space: train at full speed    N: new track", 13)


func _tally() -> String:
	var best := "    best lap %.2f s" % _best_lap if is_finite(_best_lap) else ""
	return "laps %d    crashes %d%s" % [_laps, _crashes, best]


func _title() -> String:
	if get_tree().paused:
		return "Waiting for qport-server"
	match _racers[0].current_mode():
		QportAgent.Mode.PLAY:
			return "Racing with no server"
		QportAgent.Mode.EVALUATE:
			return "Showing what they know"
	return "Learning to race"


func _write(place: Vector2, text: String, size := 16, color := Color("8b93c0")) -> void:
	var font := ThemeDB.fallback_font
	_overlay.draw_string(font, place, text, HORIZONTAL_ALIGNMENT_LEFT, -1, size, color)
