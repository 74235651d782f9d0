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
	if Schema.REAL in _kinds or not ExactJson.is_list_of(TYPE_DICTIONARY, file.get("states")):
		return
	for row: Dictionary in file.states:
		var named := _fits(row.get("state"), _kinds.size()) if _kinds else row.get("state") is String
		if not named or not _fits(row.get("values"), _unseen.size()):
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


func _fits(numbers: Variant, count: int) -> bool:
	return ExactJson.are_numbers(numbers) and numbers.size() == count
