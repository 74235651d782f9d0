class_name QportError
extends RefCounted
## Something that qport refused or could not do.

## For people: the value, the rule and the way out.
var message: String
## For programs: the name of a Reason in learner.proto. It never changes.
var reason: String
## The name of the gRPC status that fits.
var code: String


func _init(sentence: String, why := "REASON_BAD_REQUEST", status := "INVALID_ARGUMENT") -> void:
	message = sentence
	reason = why
	code = status


func _to_string() -> String:
	return "qport: %s (%s)" % [message, reason]
