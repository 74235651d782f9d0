extends RefCounted
## The values that an exported network gives, as docs/export.md describes.
##
## GDScript spends about as long on any one operation, so the layers work in Projection * Vector4:
## sixteen multiplications in the engine for the price of one in a script.

const ExactJson := preload("exact_json.gd")
const Schema := preload("../schema.gd")

const _NORM_FLOOR := 1e-5
const _LARGEST_INPUT := 1e30
const _LARGEST_FLOAT32 := 3.4028235e38

var is_whole := false

var _inputs: Array[NetworkInput] = []
var _layers: Array[Layer] = []
var _support: PackedFloat64Array
var _unit: float
var _action_count: int


## One number of the first layer: a test of a counted feature, or a feature or a difference, scaled.
class NetworkInput:
	var feature: int
	var minus: int
	## NAN for an input that is scaled.
	var equals: float
	var offset: float
	var scale: float

	func _init(fields: Dictionary) -> void:
		feature = fields.feature
		minus = fields.get("minus", -1)
		equals = ExactJson.number(fields.get("equals", NAN))
		if is_nan(equals):
			offset = ExactJson.number(fields.offset)
			scale = ExactJson.number(fields.scale)

	static func fits(fields: Dictionary, features: int) -> bool:
		for place: Variant in [fields.get("feature"), fields.get("minus", 0.0)]:
			if place is not float or place < 0 or place >= features:
				return false
		var needed := ["equals"] if "equals" in fields else ["offset", "scale"]
		return needed.all(func(name: String) -> bool: return ExactJson.is_number(fields.get(name)))


class Layer:
	var width: int
	var _biases: PackedVector4Array
	## For each four outputs, a 4 x 4 block of weights for each four inputs.
	var _blocks: Array[Projection] = []

	## [param weights] is inputs x outputs.
	func _init(weights: Array, biases: Array) -> void:
		width = biases.size()
		_biases = Layer.in_fours(biases)
		var rows := weights.map(Layer.in_fours)
		while rows.size() % 4 != 0:
			rows.append(Layer.in_fours(biases.map(func(_bias: Variant) -> float: return 0.0)))
		for out in _biases.size():
			for row in range(0, rows.size(), 4):
				var four := rows.slice(row, row + 4)
				_blocks.append(Projection(four[0][out], four[1][out], four[2][out], four[3][out]))

	## Pads the numbers with zeros.
	static func in_fours(numbers: Variant) -> PackedVector4Array:
		var flat := PackedFloat32Array(numbers)
		flat.resize(ceili(flat.size() / 4.0) * 4)
		var fours := PackedVector4Array()
		for at in range(0, flat.size(), 4):
			fours.append(Vector4(flat[at], flat[at + 1], flat[at + 2], flat[at + 3]))
		return fours

	func apply(inputs: PackedVector4Array) -> PackedVector4Array:
		var outputs := PackedVector4Array()
		var blocks := _blocks
		var block := 0
		for sum in _biases:
			for four in inputs:
				sum += blocks[block] * four
				block += 1
			outputs.append(sum)
		return outputs


func _init(file: Dictionary, schema: Schema) -> void:
	var network: Dictionary = file.network if file.get("network") is Dictionary else {}
	if not (
		ExactJson.is_list_of(TYPE_DICTIONARY, network.get("inputs"))
		and ExactJson.is_list_of(TYPE_DICTIONARY, network.get("layers"))
		and ExactJson.is_number(network.get("unit"))
		and _fit_32_bits(network.get("support"))
	):
		return
	_support = ExactJson.numbers(network.support)
	_unit = ExactJson.number(network.unit)
	_action_count = schema.actions.size()
	for fields: Dictionary in network.inputs:
		if not NetworkInput.fits(fields, schema.features.size()):
			return
		_inputs.append(NetworkInput.new(fields))
	var width := _inputs.size()
	for fields: Dictionary in network.layers:
		var weights: Variant = fields.get("weights")
		var biases: Variant = fields.get("biases")
		if weights is not Array or weights.size() != width or not _fit_32_bits(biases):
			return
		for row: Variant in weights:
			if not _fit_32_bits(row) or row.size() != biases.size():
				return
		_layers.append(Layer.new(weights, biases))
		width = biases.size()
	is_whole = _layers and _unit > 0 and width == _action_count * (1 + _support.size())


func values(seen: Schema.Seen) -> PackedFloat64Array:
	var hidden := Layer.in_fours(_read(seen.values))
	for place in _layers.size() - 1:
		hidden = _activate(_layers[place].apply(hidden), _layers[place].width)
	var outputs := PackedFloat32Array()
	for four in _layers[-1].apply(hidden):
		outputs.append_array([four.x, four.y, four.z, four.w])
	var rated := PackedFloat64Array()
	var stride := 1 + _support.size()
	for start in range(0, _action_count * stride, stride):
		var surprise := _mean_surprise(outputs.slice(start + 1, start + stride))
		rated.append(_unit * (outputs[start] + surprise))
	return rated


func _fit_32_bits(numbers: Variant) -> bool:
	return ExactJson.are_numbers(numbers, _LARGEST_FLOAT32) and not numbers.is_empty()


func _read(features: PackedFloat64Array) -> PackedFloat32Array:
	var numbers := PackedFloat32Array()
	for input in _inputs:
		var value := features[input.feature]
		if not is_nan(input.equals):
			numbers.append(1.0 if value == input.equals else 0.0)
			continue
		if input.minus >= 0:
			value -= features[input.minus]
		value = clampf((value - input.offset) * input.scale, -_LARGEST_INPUT, _LARGEST_INPUT)
		numbers.append(value / (1.0 + absf(value)))
	return numbers


## RMS normalisation, then ReLU.
func _activate(sums: PackedVector4Array, width: int) -> PackedVector4Array:
	var squares := 0.0
	for four in sums:
		squares += four.length_squared()
	var scale := 1.0 / sqrt(squares / width + _NORM_FLOOR)
	for at in sums.size():
		sums[at] = sums[at].maxf(0.0) * scale
	return sums


func _mean_surprise(logits: PackedFloat32Array) -> float:
	var highest := -INF
	for logit in logits:
		highest = maxf(highest, logit)
	var total := 0.0
	var weighted := 0.0
	for at in logits.size():
		var odds := exp(logits[at] - highest)
		total += odds
		weighted += odds * _support[at]
	return weighted / total
