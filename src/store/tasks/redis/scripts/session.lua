-- Keeps one MCP session of a task, and lets go of the oldest past the limit. Ids sort by age.
local sessions = KEYS[1]
local id, state, most, expires = unpack(ARGV)

local others, size = {}, #state
for _, other in ipairs(redis.call('HKEYS', sessions)) do
  if other ~= id then
    table.insert(others, other)
    size = size + redis.call('HSTRLEN', sessions, other)
  end
end
if is_over_share(size) then return OVER_SHARE end
if not first_write('HSET', sessions, id, state) then return FULL end
redis.call('PEXPIREAT', sessions, expires)
if #others >= tonumber(most) then
  table.sort(others)
  redis.call('HDEL', sessions, others[1])
end
return STORED
