extends RefCounted
## Reads JSON without rounding its numbers.
##
## Godot's parser can miss a long number by a few bits, which would put a value on the wrong side of
## a bin's edge. So such numbers are kept as text, and [method number] converts those that are used.

## Skips strings, and matches a number that has an exponent or may have over 15 digits.
const _LONG_NUMBER := r'"(?:[^"\\]++|\\.)*+"(*SKIP)(*FAIL)|-?(?:[\d.]++[eE][-+]?\d++|[\d.]{16,}+)'
## The highest power of ten that a float holds exactly.
const _EXACT_POWER := 22
const _SPLITTER := float((1 << 27) + 1)

## A longer exponent fits no float, and would take [method number] hours.
static var _number_text := RegEx.create_from_string(r"^-?[\d.]+([eE][-+]?\d{1,3})?$")


## Returns null if the text is not JSON.
static func parse(text: String) -> Variant:
	var json := JSON.new()
	var quoted := RegEx.create_from_string(_LONG_NUMBER).sub(text, '"$0"', true)
	return json.data if json.parse(quoted) == OK else null


## Whether this is a parsed number whose size is below the limit.
static func is_number(value: Variant, limit := INF) -> bool:
	if value is String and _number_text.search(value):
		value = value.to_float()
	return value is float and absf(value) < limit


static func are_numbers(values: Variant, limit := INF) -> bool:
	return values is Array and values.all(is_number.bind(limit))


static func is_list_of(type: Variant.Type, values: Variant) -> bool:
	return values is Array and values.all(func(item: Variant) -> bool: return typeof(item) == type)


static func numbers(values: Array) -> PackedFloat64Array:
	return PackedFloat64Array(values.map(number))


## Returns the float nearest to a parsed number.
static func number(value: Variant) -> float:
	if value is not String:
		return value
	var parts: PackedStringArray = value.to_lower().split("e")
	var decimals := parts[0].length() - 1 - parts[0].find(".") if "." in parts[0] else 0
	var power := (parts[1].to_int() if parts.size() > 1 else 0) - decimals
	var digits := parts[0].replace(".", "").lstrip("-0")
	power += maxi(digits.length() - 18, 0)
	var size := _scale(digits.left(18).to_int(), power)
	if not is_finite(size):
		return value.to_float()
	return -size if value.begins_with("-") else size


## Returns whole * 10^power, working in pairs of floats whose sum has twice the precision.
static func _scale(whole: int, power: int) -> float:
	var high := float(whole)
	var low := float(whole - int(high))
	while power != 0:
		var step := clampi(power, -_EXACT_POWER, _EXACT_POWER)
		var factor := ("1e%d" % absi(step)).to_float()
		if step > 0:
			low = low * factor + _product_error(high, factor)
			high *= factor
		else:
			var quotient := high / factor
			low = (high - quotient * factor - _product_error(quotient, factor) + low) / factor
			high = quotient
		power -= step
	return high + low


## What rounding takes from a * b (Dekker, 1971).
static func _product_error(a: float, b: float) -> float:
	var a_high := a * _SPLITTER - (a * _SPLITTER - a)
	var b_high := b * _SPLITTER - (b * _SPLITTER - b)
	var a_low := a - a_high
	var b_low := b - b_high
	return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low
