extends QportAgent
## All the learning in this game. A racer sees how far the walls are and how it is moving, and is
## paid for the road that it covers.

const Car := preload("car.gd")

@onready var car: Car = get_parent()


func _init() -> void:
	actions = ["straight", "left", "right", "brake"]
	max_steps = 300


func _ready() -> void:
	car.advanced.connect(func(pixels: float) -> void: reward += pixels / 100)
	car.crashed.connect(end_episode)


func _begin_episode() -> void:
	car.respawn()


func _observe() -> Dictionary:
	return {walls = car.wall_distances(), velocity = car.velocity.rotated(-car.rotation)}


func _act(action: String) -> void:
	car.steering = {left = -1, right = 1}.get(action, 0)
	car.braking = action == "brake"


func _demonstrate() -> String:
	if Input.is_action_pressed("ui_down"):
		return "brake"
	return ["left", "straight", "right"][1 + roundi(Input.get_axis("ui_left", "ui_right"))]
