-- Deletes a few of the tasks that finished first, and returns how many. The index holds their keys.
local finished = KEYS[1]

local oldest = redis.call('ZRANGE', finished, 0, 31)
for _, task in ipairs(oldest) do
  redis.call('ZREM', finished, task)
  redis.call('DEL', task)
end
return #oldest
