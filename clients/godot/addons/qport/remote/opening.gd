extends RefCounted
## Builds the request that opens a table, from the options of a [QportClient].

const Schema := preload("../schema.gd")
const Wire := preload("wire.gd")

const _FRACTIONS := ["learning_rate", "discount", "epsilon", "trace_decay"]
const _COUNTS := ["planning_steps"]
const _SCHEDULES := ["learning_rate_schedule", "epsilon_schedule"]

## An OpenTableRequest.
var request: Dictionary
## Set if the options cannot be put into one.
var error: QportError


func _init(table: String, schema: Schema, options: Dictionary) -> void:
	var features := []
	for name: String in schema.features:
		features.append(_feature(name, schema.features[name]))
	var settings := {algorithm = _algorithm(options.learner)}
	for name: String in options.settings:
		settings[name] = _setting(name, options.settings[name])
	request = {
		table = table,
		features = features,
		actions = schema.actions,
		settings = settings,
		defaults = {seed = options.seed} if options.seed >= 0 else {},
		register_client = true,
		must_exist = options.evaluate,
	}


func _feature(name: String, kind: Variant) -> Dictionary:
	if _is_count(kind):
		return {name = name, count = int(kind)}
	if typeof(kind) >= TYPE_ARRAY and Array(kind).all(_is_number):
		return {name = name, bins = {edges = PackedFloat64Array(Array(kind))}}
	if str(kind) != Schema.REAL:
		_refuse('Feature "%s"' % name, kind, 'a count, an array of bin edges or "real"')
	return {name = name, real = true}


func _algorithm(learner: String) -> int:
	if learner not in Wire.LEARNERS:
		_refuse("The learner", learner, "one of " + ", ".join(Wire.LEARNERS.slice(1)))
	return Wire.LEARNERS.find(learner)


func _setting(name: String, value: Variant) -> Variant:
	var what := 'Setting "%s"' % name
	if name in _FRACTIONS:
		return float(value) if _is_number(value) else _refuse(what, value, "a number")
	if name in _COUNTS:
		return int(value) if _is_count(value) else _refuse(what, value, "a whole number")
	if name not in _SCHEDULES:
		var known := ", ".join(_FRACTIONS + _COUNTS + _SCHEDULES)
		return _refuse("The name of a setting", name, "one of " + known)
	if value is Dictionary and _is_number(value.get("end")) and _is_count(value.get("steps")):
		return {end = float(value.end), steps = int(value.steps)}
	return _refuse(what, value, 'like {"end": 0.01, "steps": 10000}')


func _refuse(what: String, value: Variant, rule: String) -> Variant:
	error = QportError.new("%s is %s, but it must be %s." % [what, JSON.stringify(value), rule])
	return null


func _is_number(value: Variant) -> bool:
	return value is int or value is float


func _is_count(value: Variant) -> bool:
	return _is_number(value) and value == int(value) and value >= 0 and value < 1 << 32
