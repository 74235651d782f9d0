extends RefCounted
## Turns named observations and actions into the columns that a table takes.

## The kind of a feature that is learned from as it is. The others are a count, and bin edges.
const REAL := "real"
const _AXES := {
	TYPE_VECTOR2: "xy",
	TYPE_VECTOR2I: "xy",
	TYPE_VECTOR3: "xyz",
	TYPE_VECTOR3I: "xyz",
	TYPE_VECTOR4: "xyzw",
	TYPE_VECTOR4I: "xyzw",
	TYPE_QUATERNION: "xyzw",
}

## Each feature's kind, by name and in order. Empty where keys name the states.
var features: Dictionary
var actions: PackedStringArray


## An observation as it travels.
class Seen:
	var values := PackedFloat64Array()
	var key := ""
	## A flag for each action. Empty allows all.
	var legal := PackedByteArray()
	## Set if the observation could not be read.
	var error: QportError


func _init(kinds: Dictionary, action_names: PackedStringArray) -> void:
	features = kinds.duplicate(true)
	actions = action_names.duplicate()


## Returns the features of an observation. Those not in [param declared] are real, or count 2 for a
## bool. A declared feature that the observation lacks is kept, so that reading reports it.
static func features_of(observation: Variant, declared: Dictionary) -> Dictionary:
	var kinds := {}
	if observation is Dictionary:
		var flat := flatten(observation)
		for name: String in flat:
			kinds[name] = 2 if flat[name] is bool else REAL
	kinds.merge(declared, true)
	return kinds


## Gives each part of a vector or an array a name of its own, such as "speed.x" or "rays.0".
static func flatten(observation: Dictionary) -> Dictionary:
	var flat := {}
	for name: Variant in observation:
		_spread(flat, str(name), observation[name])
	return flat


static func _spread(flat: Dictionary, name: String, value: Variant) -> void:
	var type := typeof(value)
	if type in _AXES:
		var axes: String = _AXES[type]
		for axis in axes.length():
			flat[name + "." + axes[axis]] = value[axis]
	elif type >= TYPE_ARRAY:
		for place: int in value.size():
			_spread(flat, name + "." + str(place), value[place])
	else:
		flat[name] = value


## Holds the place of an observation that the server does not read.
func blank() -> Seen:
	var seen := Seen.new()
	seen.values.resize(features.size())
	return seen


## [param legal] is the names of the actions allowed, or null for all.
func see(observation: Variant, legal: Variant) -> Seen:
	var seen := Seen.new()
	if features.is_empty() and (observation is String or observation is StringName):
		seen.key = observation
	elif not features.is_empty() and observation is Dictionary:
		seen.error = _read(flatten(observation), seen.values)
	else:
		var wanted := "a String that names the state" if features.is_empty() else "a Dictionary"
		seen.error = _bad("The observation is %s, but this table takes %s." % [observation, wanted])
	if legal != null and not seen.error:
		seen.legal.resize(actions.size())
		for name: String in legal:
			var index := actions.find(name)
			if index < 0:
				seen.error = unknown_action(name)
				break
			seen.legal[index] = 1
	return seen


func unknown_action(name: String) -> QportError:
	var message := 'Action "%s" is not one of %s.' % [name, ", ".join(actions)]
	return QportError.new(message, "REASON_BAD_ACTION")


func _read(flat: Dictionary, values: PackedFloat64Array) -> QportError:
	for name: String in features:
		var value: Variant = flat.get(name)
		if value is float or value is int or value is bool:
			values.append(float(value))
		elif name in flat:
			return _bad('Feature "%s" is %s, but it must be a number.' % [name, var_to_str(value)])
		else:
			return _bad('Feature "%s" is missing from %s. Always give it.' % [name, flat.keys()])
	if flat.size() > features.size():
		var extra := flat.keys().filter(func(name: String) -> bool: return name not in features)
		return _bad("The table has no features %s. Observe the same ones every time." % [extra])
	return null


func _bad(message: String) -> QportError:
	return QportError.new(message, "REASON_BAD_OBSERVATION")
