extends RefCounted
## Writes and reads the contract's messages as protobuf bytes.
##
## Bytes keep every number exact, which Godot's JSON does not, and a packed array is already in the
## form of a packed field.

## Each field's number. A message field adds its type, and a fixed-width integer adds "fixed64".
const MESSAGES := {
	WebRequest = {
		open_table = [1, "OpenTableRequest"],
		play = [4, "PlayRequest"],
		learn = [5, "LearnRequest"],
		token = [6],
	},
	WebResponse = {
		open_table = [1, "OpenTableResponse"],
		play = [4, "PlayResponse"],
		refusal = [6, "Refusal"],
	},
	OpenTableRequest = {
		table = [1],
		features = [2, "Feature"],
		actions = [3],
		settings = [4, "Settings"],
		defaults = [5, "Settings"],
		register_client = [6],
		must_exist = [7],
	},
	OpenTableResponse = {created = [1], transitions = [2], client_id = [4, "fixed64"]},
	Feature = {name = [1], count = [2], bins = [3, "Bins"], real = [4]},
	Bins = {edges = [1]},
	Settings = {
		algorithm = [1],
		learning_rate = [2],
		discount = [3],
		epsilon = [4],
		seed = [5],
		learning_rate_schedule = [6, "Schedule"],
		epsilon_schedule = [7, "Schedule"],
		trace_decay = [8],
		planning_steps = [9],
	},
	Schedule = {end = [1], steps = [2]},
	PlayRequest = {
		table = [1],
		evaluate = [2],
		features = [3],
		keys = [4],
		rewards = [5],
		terminated = [6],
		truncated = [7],
		legal = [8],
		game_ids = [9],
		abandoned = [10],
		seed = [11],
		stamp = [12, "Stamp"],
		run = [13, "Run"],
		figures = [14, "Figure"],
		resume = [15, "RunningGames"],
		refuse_in_reply = [17],
	},
	PlayResponse = {actions = [1], unseen = [2], refusals = [3, "Refusal"]},
	LearnRequest = {
		table = [1],
		stamp = [2, "Stamp"],
		run = [3, "Run"],
		observations = [4, "Observations"],
		actions = [5],
		rewards = [6],
		next_observations = [7, "Observations"],
		terminated = [8],
		truncated = [9],
		abandoned = [10],
		game_ids = [11],
		figures = [12, "Figure"],
	},
	RunningGames = {
		game_ids = [1],
		observations = [2, "Observations"],
		actions = [3],
		scores = [4],
		steps = [5],
	},
	Observations = {features = [1], keys = [2], legal = [3]},
	Stamp = {client_id = [1, "fixed64"], sequence = [2]},
	Run = {id = [1, "fixed64"], game = [2]},
	Figure = {name = [1], values = [2]},
	Refusal = {code = [1], reason = [2], message = [3], entry = [4]},
}
## The names of Algorithm and of Reason, in the order of their numbers.
const LEARNERS := [
	"", "q-learning", "planner", "policy-gradient", "expected-sarsa", "double-q-learning", "network"
]
const REASONS := [
	"UNSPECIFIED", "BAD_REQUEST", "BAD_OBSERVATION", "NO_LEGAL_ACTION", "BAD_ACTION", "BAD_REWARD",
	"BAD_FIGURE", "NO_TABLE", "TABLE_DIFFERS", "SETTING_DIFFERS", "CLIENT_FORGOTTEN", "PAST_LIMIT",
	"BAD_TOKEN", "STOPPING", "CANNOT_STORE", "TABLE_DAMAGED", "TABLE_EXISTS", "SERVER_FAULT",
]

enum { _VARINT = 0, _FIXED64 = 1, _SIZED = 2, _FIXED32 = 5 }


## A value's own type decides its form, so a double must be given as a float.
static func encode(type: String, message: Dictionary) -> PackedByteArray:
	var out := StreamPeerBuffer.new()
	var fields: Dictionary = MESSAGES[type]
	for name: String in message:
		_put(out, fields[name], message[name])
	return out.data_array


## Returns the fields that are set, by name. Message fields are lists, and the others that have a
## length stay bytes.
static func decode(type: String, bytes: PackedByteArray) -> Dictionary:
	var message := {}
	var fields: Dictionary = MESSAGES[type]
	var source := StreamPeerBuffer.new()
	source.data_array = bytes
	while source.get_available_bytes() > 0:
		var tag := _get_varint(source)
		var value: Variant = _get_value(source, tag & 7)
		for name: String in fields:
			var field: Array = fields[name]
			if field[0] != tag >> 3:
				continue
			if field[-1] in MESSAGES:
				message.get_or_add(name, []).append(decode(field[-1], value))
			else:
				message[name] = value
	return message


static func error_of(refusal: Dictionary) -> QportError:
	var reason: int = refusal.get("reason", 0)
	return QportError.new(
		refusal.message.get_string_from_utf8(),
		"REASON_" + REASONS[reason if reason < REASONS.size() else 0],
		refusal.code.get_string_from_utf8()
	)


static func _put(out: StreamPeerBuffer, field: Array, value: Variant) -> void:
	var tag: int = field[0] << 3
	match typeof(value):
		TYPE_BOOL, TYPE_INT:
			var fixed := field.size() > 1
			_put_varint(out, tag | (_FIXED64 if fixed else _VARINT))
			if fixed:
				out.put_64(value)
			else:
				_put_varint(out, int(value))
		TYPE_FLOAT:
			_put_varint(out, tag | _FIXED64)
			out.put_double(value)
		TYPE_DICTIONARY:
			_put_sized(out, tag, encode(field[1], value))
		TYPE_STRING, TYPE_STRING_NAME:
			_put_sized(out, tag, value.to_utf8_buffer())
		TYPE_ARRAY, TYPE_PACKED_STRING_ARRAY:
			for item: Variant in value:
				_put(out, field, item)
		_:
			if not value.is_empty():
				_put_sized(out, tag, value if value is PackedByteArray else value.to_byte_array())


static func _put_sized(out: StreamPeerBuffer, tag: int, bytes: PackedByteArray) -> void:
	_put_varint(out, tag | _SIZED)
	_put_varint(out, bytes.size())
	out.put_data(bytes)


static func _put_varint(out: StreamPeerBuffer, value: int) -> void:
	while value >= 0x80:
		out.put_u8(value & 0x7F | 0x80)
		value >>= 7
	out.put_u8(value)


static func _get_value(source: StreamPeerBuffer, form: int) -> Variant:
	match form:
		_VARINT:
			return _get_varint(source)
		_FIXED64:
			return source.get_64()
		_FIXED32:
			return source.get_32()
	return source.get_data(_get_varint(source))[1]


static func _get_varint(source: StreamPeerBuffer) -> int:
	var byte := source.get_u8()
	return byte if byte < 0x80 else byte & 0x7F | _get_varint(source) << 7
