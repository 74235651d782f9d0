-- Q-learning in Redis. ARGV[1] holds transitions as records, each learned from in order. The reply
-- holds each game's next action as one byte. The benchmark puts the three settings above this.
local values, changed = {}, {}
-- A value is fetched when first needed, and stored once at the end.
setmetatable(values, {__index = function(_, place)
  values[place] = tonumber(redis.call("HGET", KEYS[1], place)) or 0
  return values[place]
end})

local records, actions, count = ARGV[1], {}, 0
local unpack, random = struct.unpack, math.random
for start = 1, #records, 14 do
  local cell, action, next_cell, target, won = unpack("<iBifB", records, start)
  local place, left, right = 2 * cell + action, values[2 * next_cell], values[2 * next_cell + 1]
  if won == 0 then target = target + DISCOUNT * (right > left and right or left) end
  values[place] = values[place] + LEARNING_RATE * (target - values[place])
  changed[place] = true
  -- Half of all random actions are the other one.
  count = count + 1
  actions[count] = (right > left) ~= (random() < EPSILON / 2) and "\1" or "\0"
end
for place in pairs(changed) do redis.call("HSET", KEYS[1], place, values[place]) end
return table.concat(actions)
