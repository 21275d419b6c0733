-- Keeps one MCP session of a task, and lets go of the oldest past the limit. Ids sort by age.
local sessions = KEYS[1]
local id, state, most, expires = unpack(ARGV)

redis.call('HSET', sessions, id, state)
redis.call('PEXPIREAT', sessions, expires)
local ids = redis.call('HKEYS', sessions)
if #ids > tonumber(most) then
  table.sort(ids)
  redis.call('HDEL', sessions, ids[1])
end
return 1
