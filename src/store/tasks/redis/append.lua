-- Adds one event to a family and its charges to their ledgers, if none of those lists has changed.
-- Returns 1 if it was added, 0 if the writer is behind, 2 if it must wait, and 3 at the limit of tasks.
-- Each further key is a ledger, and has two further arguments: its length as last seen, and its new entry.
local task, turn, open, due, asking, unsynced, sessions = unpack(KEYS, 1, 7)
local id, step, entry, writer, change, expires, limit, kept = unpack(ARGV, 1, 8)

local promised = redis.call('GET', turn)
if promised and promised ~= writer then return 2 end
if redis.call('LLEN', task) ~= tonumber(step) then
  -- The loser goes next, because otherwise a busy replica would always be one event ahead of it.
  redis.call('SET', turn, writer, 'PX', 100)
  return 0
end
for i = 1, #KEYS - 7 do
  if redis.call('LLEN', KEYS[7 + i]) ~= tonumber(ARGV[7 + 2 * i]) then return 0 end
end
if change == 'opens' and redis.call('ZCARD', open) >= tonumber(limit) then return 3 end

-- A full store refuses only a script's first write, so nothing is left half done.
redis.call('RPUSH', task, entry)
for i = 1, #KEYS - 7 do redis.call('RPUSH', KEYS[7 + i], ARGV[8 + 2 * i]) end
redis.call('SADD', unsynced, id .. ' ' .. step)
redis.call('EXPIRE', unsynced, kept)
if promised then redis.call('DEL', turn) end
if change == 'opens' then
  redis.call('ZADD', open, 0, id)
  redis.call('ZADD', due, expires, id)
elseif change == 'asks' then
  redis.call('SADD', asking, id)
elseif change == 'answers' then
  redis.call('SREM', asking, id)
elseif change == 'finishes' then
  redis.call('ZREM', open, id)
  redis.call('ZREM', due, id)
  redis.call('SREM', asking, id)
  redis.call('DEL', sessions)
  redis.call('EXPIRE', task, kept)
end
return 1
