class_name QportPolicy
extends RefCounted
## Plays a file from `qport export`, with no server. [QportAgent] uses it for you.

const ExactJson := preload("local/exact_json.gd")
const Network := preload("local/network.gd")
const Schema := preload("schema.gd")
const Table := preload("local/table.gd")

const NEWEST_VERSION := 2
const _NETWORK_VERSION := 2
const _DAMAGED := "is damaged: its parts do not fit. Export it again."

## Why loading failed, or else why the latest call did. Null if all is well.
var error: QportError
## Empty if loading failed.
var actions := PackedStringArray()
## Breaks ties, and draws the actions of a random policy. Seed it to make them repeatable.
var random := RandomNumberGenerator.new()

var _schema: Schema
var _softmax := false
## What rates the actions. Null if loading failed.
var _model: RefCounted


static func from_file(path: String) -> QportPolicy:
	if FileAccess.file_exists(path):
		return QportPolicy.new(FileAccess.get_file_as_string(path), path)
	var policy := QportPolicy.new("", path)
	policy.error.message = (
		'There is no file "%s". Write one with `qport export TABLE --policy`.' % path
	)
	return policy


## [param source] names the text in errors.
func _init(text: String, source := "The policy") -> void:
	var fault := _load(ExactJson.parse(text))
	# A script error ends _load with no fault, so go by the model.
	if not _model:
		actions = []
		error = QportError.new("%s %s" % [source, fault if fault else _DAMAGED])


## Returns a best legal action, or where the learned policy is random, a draw from it.
## Returns "" if it sets [member error].
func act(observation: Variant, legal: Variant = null) -> String:
	var chances := probabilities(observation, legal)
	var draw := random.randf()
	var chosen := ""
	for action in chances.size():
		if chances[action] > 0.0 and draw >= 0.0:
			chosen = actions[action]
			draw -= chances[action]
	return chosen


## Returns the chance that [method act] gives each action, or nothing if it sets [member error].
func probabilities(observation: Variant, legal: Variant = null) -> PackedFloat64Array:
	var seen := _see(observation, legal)
	if error:
		return []
	var weights: PackedFloat64Array = _model.values(seen)
	var best := -INF
	for action in weights.size():
		if seen.legal and not seen.legal[action]:
			weights[action] = -INF
		best = maxf(best, weights[action])
	var total := 0.0
	for action in weights.size():
		var value := weights[action]
		weights[action] = exp(value - best) if _softmax else float(value == best)
		total += weights[action]
	for action in weights.size():
		weights[action] /= total
	return weights


## Returns how the table rated each action, or nothing if it sets [member error].
func values(observation: Variant) -> PackedFloat64Array:
	var seen := _see(observation, null)
	return PackedFloat64Array() if error else _model.values(seen)


func _see(observation: Variant, legal: Variant) -> Schema.Seen:
	if not _model:
		return null
	var seen := _schema.see(observation, legal)
	error = seen.error if seen.error else _check(seen)
	return seen


## Sets the model, or returns what is wrong with the file.
func _load(file: Variant) -> String:
	if file is not Dictionary or file.get("format") not in ["qport-policy", "qport-table"]:
		return "is not a whole JSON file from `qport export`. Export it again."
	var version: Variant = file.get("version")
	if version is not float or int(version) not in range(1, NEWEST_VERSION + 1):
		return (
			"has version %s, but this add-on reads up to version %d. Update addons/qport."
			% [str(version).trim_suffix(".0"), NEWEST_VERSION]
		)
	if not ExactJson.is_list_of(TYPE_STRING, file.get("actions")) or not file.actions:
		return "lacks its actions. Export it again."
	if not ExactJson.is_list_of(TYPE_DICTIONARY, file.get("features")):
		return "lacks its features. Export it again."
	var kinds := {}
	for feature: Dictionary in file.features:
		var kind: Variant = _kind_of(feature)
		if kind == null or feature.get("name") is not String:
			return _DAMAGED
		kinds[feature.name] = kind
	if file.get("softmax", false) is not bool:
		return _DAMAGED
	actions = file.actions
	_schema = Schema.new(kinds, actions)
	_softmax = file.get("softmax", false)
	var model: RefCounted = (Network if version == _NETWORK_VERSION else Table).new(file, _schema)
	if not model.is_whole:
		return _DAMAGED
	_model = model
	return ""


## Returns null if the feature is damaged.
func _kind_of(feature: Dictionary) -> Variant:
	if feature.get("bins") is Dictionary and ExactJson.are_numbers(feature.bins.get("edges")):
		return ExactJson.numbers(feature.bins.edges)
	if feature.get("count") is float:
		return int(feature.count)
	return null if "bins" in feature or "count" in feature else Schema.REAL


## With no server to check the observation, these are its rules.
func _check(seen: Schema.Seen) -> QportError:
	if seen.legal and 1 not in seen.legal:
		return QportError.new("No action is legal. Allow one.", "REASON_NO_LEGAL_ACTION")
	var place := 0
	for name: String in _schema.features:
		var kind: Variant = _schema.features[name]
		var value := seen.values[place]
		place += 1
		if kind is int and not (value == floorf(value) and value >= 0 and value < kind):
			return _bad_feature(name, value, "a whole number from 0 to %d" % (kind - 1))
		if not is_finite(value):
			return _bad_feature(name, value, "a finite number")
	return null


func _bad_feature(name: String, value: float, rule: String) -> QportError:
	var message := 'Feature "%s" is %s, but it must be %s.' % [name, value, rule]
	return QportError.new(message, "REASON_BAD_OBSERVATION")
