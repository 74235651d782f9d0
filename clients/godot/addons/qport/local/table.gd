extends RefCounted
## The values of an exported table's states.

const ExactJson := preload("exact_json.gd")
const Schema := preload("../schema.gd")

var is_whole := false

var _kinds: Array
## Each state's values as they were parsed, by its key or its bins.
var _rows := {}
var _unseen := []


func _init(file: Dictionary, schema: Schema) -> void:
	_kinds = schema.features.values()
	_unseen.resize(schema.actions.size())
	_unseen.fill(0.0)
	if file.get("states") is not Array:
		return
	for row: Dictionary in file.states:
		if "state" not in row or row.get("values", []).size() != _unseen.size():
			return
		_rows[PackedInt64Array(row.state) if _kinds else row.state] = row["values"]
	is_whole = true


func values(seen: Schema.Seen) -> PackedFloat64Array:
	var bins := PackedInt64Array()
	for place in _kinds.size():
		var kind: Variant = _kinds[place]
		var value := seen.values[place]
		bins.append(int(value) if kind is int else kind.bsearch(value, false))
	return ExactJson.numbers(_rows.get(bins if _kinds else seen.key, _unseen))
