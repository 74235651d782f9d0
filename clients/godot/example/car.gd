extends CharacterBody2D
## A car that slides through corners, and is wrecked by any wall. It knows nothing of learning.

const Track := preload("track.gd")

const THRUST := 330.0
const DRAG := 0.9
const BRAKES := 3.0
const GRIP := 5.0
const TURN_RATE := 3.6
const SIGHT := 320.0
const RAY_DEGREES := [-90, -45, -18, 0, 18, 45, 90]
const TRAIL_TICKS := 45
const BODY: PackedVector2Array = [Vector2(12, 0), Vector2(-8, 7), Vector2(-4, 0), Vector2(-8, -7)]

signal advanced(pixels: float)
signal crashed
signal lapped(seconds: float)

var track: Track
var color := Color.WHITE
var shows_rays := false
var steering := 0.0
var braking := false

## How far it has come since it spawned.
var _laps := 0.0
var _offset := 0.0
var _whole_laps := 0
var _lap_seconds := 0.0
var _trail := Line2D.new()
var _distances := PackedFloat32Array()


func _ready() -> void:
	collision_layer = 0  # Cars pass through each other.
	var hull := CollisionShape2D.new()
	hull.shape = CircleShape2D.new()
	hull.shape.radius = 6
	add_child(hull)
	_trail.top_level = true
	_trail.width = 5
	_trail.antialiased = true
	_trail.gradient = Gradient.new()
	_trail.gradient.colors = [Color(color, 0), Color(color, 0.75)]
	_trail.material = CanvasItemMaterial.new()
	_trail.material.blend_mode = CanvasItemMaterial.BLEND_MODE_ADD
	add_child(_trail)


func _physics_process(delta: float) -> void:
	rotation += steering * TURN_RATE * delta
	var own := velocity.rotated(-rotation)
	own.x += (-BRAKES * own.x if braking else THRUST - DRAG * own.x) * delta
	own.y -= GRIP * own.y * delta
	velocity = own.rotated(rotation)
	var hit := move_and_collide(velocity * delta)
	_count_progress(delta)
	_trail.add_point(position)
	if _trail.get_point_count() > TRAIL_TICKS:
		_trail.remove_point(0)
	if shows_rays:
		_distances = wall_distances()
		queue_redraw()
	if hit:
		crashed.emit()


func _draw() -> void:
	for ray in _distances.size():
		var end := Vector2.from_angle(deg_to_rad(RAY_DEGREES[ray])) * _distances[ray]
		draw_line(Vector2.ZERO, end, Color(1, 1, 1, 0.22), 1, true)
		draw_circle(end, 2.5, Color.WHITE)
	for radius in [20, 15, 11]:
		draw_circle(Vector2.ZERO, radius, Color(color, 0.08))
	draw_colored_polygon(BODY, color)
	draw_polyline(BODY + BODY.slice(0, 1), color.lightened(0.6), 1, true)


## Puts it somewhere on the track, at rest.
func respawn() -> void:
	_offset = randf() * track.length
	transform = track.line.sample_baked_with_rotation(_offset)
	velocity = Vector2.ZERO
	steering = 0
	braking = false
	_laps = 0
	_whole_laps = 0
	_lap_seconds = 0
	_trail.clear_points()


func wall_distances() -> PackedFloat32Array:
	var distances := PackedFloat32Array()
	var space := get_world_2d().direct_space_state
	for degrees: float in RAY_DEGREES:
		var end := position + Vector2.from_angle(rotation + deg_to_rad(degrees)) * SIGHT
		var hit := space.intersect_ray(PhysicsRayQueryParameters2D.create(position, end))
		distances.append(position.distance_to(hit.get("position", end)))
	return distances


func _count_progress(delta: float) -> void:
	var offset := track.line.get_closest_offset(position)
	var pixels := wrapf(offset - _offset, -track.length / 2, track.length / 2)
	_offset = offset
	_lap_seconds += delta
	_laps += pixels / track.length
	advanced.emit(pixels)
	if _laps >= _whole_laps + 1:
		_whole_laps += 1
		lapped.emit(_lap_seconds)
		_lap_seconds = 0
