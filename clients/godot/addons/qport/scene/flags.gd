extends RefCounted
## The add-on's part of the command line, as in `godot --headless -- --qport-steps=50000`.

const _PREFIX := "--qport-"
const _TEXTS := ["table", "policy", "server"]

## The game quits after this many decisions from the server.
var steps := INF
var error: QportError

## What to set on every agent.
var _properties := {}


func _init(arguments: PackedStringArray) -> void:
	for argument in arguments:
		if argument.begins_with(_PREFIX) and not _read(argument.trim_prefix(_PREFIX)):
			var modes := "|".join(QportAgent.Mode.keys()).to_lower()
			error = QportError.new(
				"%s is not one of --qport-mode=%s, --qport-steps=N, " % [argument, modes]
				+ "--qport-seed=N, --qport-table=NAME, --qport-policy=FILE and --qport-server=URL."
			)


func apply(agent: QportAgent) -> void:
	for name: String in _properties:
		agent.set(name, _properties[name])
	# A mistyped flag must not train a table that was only to be evaluated.
	agent._stopped = agent._stopped or error != null


## Returns whether the flag is known.
func _read(flag: String) -> bool:
	var name := flag.get_slice("=", 0)
	var value := flag.substr(name.length() + 1)
	var is_count := value.is_valid_int() and value.to_int() >= 0
	if name in _TEXTS and value:
		_properties[name] = value
	elif name == "mode" and value.to_upper() in QportAgent.Mode:
		_properties.mode = QportAgent.Mode[value.to_upper()]
	elif name == "seed" and is_count:
		_properties.random_seed = value.to_int()
	elif name == "steps" and is_count:
		steps = value.to_int()
	else:
		return false
	return true
