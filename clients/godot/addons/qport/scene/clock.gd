extends RefCounted
## Takes the real-time pacing out of the game, and puts it back.
##
## Raising the time scale alone would lengthen each physics step. Raising the tick rate by the same
## power of two leaves the step the same to the last bit. One tick to a frame keeps _process, timers
## and tweens as fine as ever, and most of those frames are simply not drawn.

## More than any machine reaches.
const _TOP_SPEED := 1024
const _DRAW_EVERY_MSEC := 33

var _speed := 1
var _drawn_at := 0
## Each changed setting's object, name and former value.
var _saved: Array[Array] = []


## Call this once a frame.
func run(fast: bool) -> void:
	if not fast:
		_restore()
		return
	if _saved.is_empty():
		_change(Engine, "max_fps", 0)
		_change(OS, "low_processor_usage_mode", false)
		_change(OS, "low_processor_usage_mode_sleep_usec", 0)  # It also paces a headless game.
		_change(RenderingServer, "render_loop_enabled", RenderingServer.render_loop_enabled)
		_change(Engine, "max_physics_steps_per_frame", Engine.max_physics_steps_per_frame)
	# A sudden rise would make one frame's delta negative, by the time left over from the last.
	var rising := _speed < _TOP_SPEED
	if rising:
		_set_speed(_speed * 2)
	if OS.has_feature("web"):
		return  # The browser paces the frames, so each takes all the ticks that the project allows.
	Engine.max_physics_steps_per_frame = 2 if rising else 1
	RenderingServer.render_loop_enabled = Time.get_ticks_msec() - _drawn_at >= _DRAW_EVERY_MSEC
	if RenderingServer.render_loop_enabled:
		# Counted from the end of the drawing, so that a slow renderer cannot take all the time.
		_drawn_at = 1 << 62
	elif _drawn_at > Time.get_ticks_msec():
		_drawn_at = Time.get_ticks_msec()


func _set_speed(speed: int) -> void:
	@warning_ignore("integer_division")
	Engine.physics_ticks_per_second = Engine.physics_ticks_per_second * speed / _speed
	Engine.time_scale = Engine.time_scale * speed / _speed
	_speed = speed


func _change(object: Object, property: String, value: Variant) -> void:
	_saved.append([object, property, object.get(property)])
	object.set(property, value)


func _restore() -> void:
	if _saved.is_empty():
		return
	_set_speed(1)
	for setting in _saved:
		setting[0].set(setting[1], setting[2])
	_saved.clear()
