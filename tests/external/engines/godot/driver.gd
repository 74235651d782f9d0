extends SceneTree
## Does what its standard input says, with QportClient. See ../../languages/driver.py.

const ExactJson := preload("res://addons/qport/local/exact_json.gd")
const LONGEST_LINE := 1 << 26

var client: QportClient
var policy: QportPolicy
var asked := []
## Refusals that the client has signalled, and that no result has shown yet.
var signalled := []


func _initialize():
	while true:
		var line := OS.read_string_from_stdin(LONGEST_LINE)
		if not line:
			break
		var results := []
		for command in ExactJson.parse(line):
			var result = obey(command)
			if result is QportError:
				signalled.erase(result)
				result = {error = result.message, code = result.code, reason = result.reason}
			results.append(result if result else {})
		if client:
			client.poll()
		print(JSON.stringify(results, "", false, true))
	quit()


func obey(command):
	var game := int(command.get("game", 0))
	var reward := ExactJson.number(command.get("reward", 0.0))
	var legal = command.get("legal")
	var figures = exact(command.get("figures", {}))
	var observation = command.key if "key" in command else exact(command.get("features", {}))
	match command.do:
		"open":
			return open(command)
		"act":
			var entry := client.act(observation, reward, legal, game)
			if not entry.error:
				asked.append(entry)
			return entry.error
		"end":
			return client.end(reward, figures, game).error
		"truncate":
			return client.truncate(observation, reward, legal, figures, game).error
		"abandon":
			client.abandon(game)
		"wait":
			return wait()
		"corridor":
			return corridor(int(command.games), int(command.steps))
		"close":
			var error := client.close()
			return error if error else signalled.pop_front()
		"load":
			policy = QportPolicy.new(command.policy)
			return policy.error
		"choose":
			var chances := policy.probabilities(observation, legal)
			var actions := range(command.times).map(func(_time): return policy.act(observation, legal))
			if policy.error:
				return policy.error
			return {probabilities = chances, actions = actions, values = policy.values(observation)}


func exact(numbers):
	var converted := {}
	for name in numbers:
		var value = numbers[name]
		if value is Array:
			converted[name] = ExactJson.numbers(value)
		else:
			converted[name] = value if str(value) == "real" else ExactJson.number(value)
	return converted


func open(command):
	var options = command.duplicate()
	options.features = exact(command.features)
	options.seed = int(command.get("seed", -1))
	options.settings = {discount = command.discount} if "discount" in command else {}
	for name in ["do", "table", "discount"]:
		options.erase(name)
	client = QportClient.new(command.table, options)
	client.refused.connect(func(error, _game): signalled.append(error))
	client.wait()
	if client.failure:
		return client.failure
	return {created = client.created, transitions = client.transitions}


func wait():
	client.wait()
	var answered := asked
	asked = []
	for entry in answered:
		if entry.error:
			return entry.error
	if signalled:
		return signalled[0]
	return {actions = answered.map(func(entry): return entry.action), unseen = client.unseen}


func corridor(games, steps):
	var started := Time.get_ticks_usec()
	var cells := range(games).map(func(_game): return 0)
	var calls := range(games).map(func(game): return client.act({cell = 0}, 0, null, game))
	for step in range(1, steps + 1):
		client.wait()
		for game in games:
			if calls[game].error:
				return calls[game].error
			cells[game] = maxi(0, cells[game] + (1 if calls[game].action == "right" else -1))
			if cells[game] == 8:
				client.end(-1, {}, game)
				cells[game] = 0
				if step < steps:
					calls[game] = client.act({cell = 0}, 0, null, game)
			elif step == steps:
				client.truncate({cell = cells[game]}, -1, null, {}, game)
			else:
				calls[game] = client.act({cell = cells[game]}, -1, null, game)
	return {seconds = (Time.get_ticks_usec() - started) / 1e6}
