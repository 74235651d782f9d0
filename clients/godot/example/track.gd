extends StaticBody2D
## A random closed circuit with glowing walls.

const CENTER := Vector2(576, 352)
const RADII := Vector2(520, 250)
const CORNERS := 12
const HALF_WIDTH := 36.0
const CORNER_RADIUS := 22.0
const WALL_COLORS := [Color("22d3ee"), Color("f050c8")]

## The middle of the road, in the direction of the race.
var line := Curve2D.new()
var length: float

## The outer wall, then the inner one.
var _walls: Array[PackedVector2Array] = []
var _shape := ConcavePolygonShape2D.new()


func _init() -> void:
	var collider := CollisionShape2D.new()
	collider.shape = _shape
	add_child(collider)


func generate(number: int) -> void:
	var random := RandomNumberGenerator.new()
	random.seed = number
	var corners: Array[Vector2] = []
	for corner in CORNERS:
		var reach := random.randf_range(0.9, 1.0) if corner % 3 else random.randf_range(0.4, 0.8)
		corners.append(CENTER + Vector2.from_angle(TAU * corner / CORNERS) * RADII * reach)
	line.clear_points()
	line.bake_interval = 12
	for corner in CORNERS + 1:
		var tangent := (corners[(corner + 1) % CORNERS] - corners[corner - 1]) / 5
		line.add_point(corners[corner % CORNERS], -tangent, tangent)
	length = line.get_baked_length()
	_build_walls()
	queue_redraw()


func _draw() -> void:
	for x in range(0, 1152, 48):
		draw_line(Vector2(x, 0), Vector2(x, 648), Color(1, 1, 1, 0.025))
		draw_line(Vector2(0, x), Vector2(1152, x), Color(1, 1, 1, 0.025))
	draw_colored_polygon(_walls[0], Color("12162b"))
	draw_colored_polygon(_walls[1], Color("070812"))
	for offset in range(0, int(length) - 14, 34):
		var dash := [line.sample_baked(offset), line.sample_baked(offset + 14)]
		draw_polyline(dash, Color("2b3158"), 2, true)
	for side in _walls.size():
		var loop := _walls[side] + _walls[side].slice(0, 1)
		for width in [18, 12, 7]:
			draw_polyline(loop, Color(WALL_COLORS[side], 0.07), width, true)
		draw_polyline(loop, WALL_COLORS[side], 1.5, true)


func _build_walls() -> void:
	_walls.clear()
	var segments := PackedVector2Array()
	for side in [1, -1]:
		# Going too far and coming back rounds off the inside of each corner.
		var far := _offset(line.get_baked_points(), side * (HALF_WIDTH + CORNER_RADIUS))
		var wall := _offset(far, -side * CORNER_RADIUS)
		_walls.append(wall)
		for point in wall.size():
			segments.append_array([wall[point - 1], wall[point]])
	_shape.segments = segments


## Moves a loop outwards. If that splits it, the largest piece is kept.
func _offset(loop: PackedVector2Array, distance: float) -> PackedVector2Array:
	var largest := PackedVector2Array()
	for piece in Geometry2D.offset_polygon(loop, distance, Geometry2D.JOIN_ROUND):
		if piece.size() > largest.size():
			largest = piece
	return largest
