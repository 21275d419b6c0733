-- Adds one event to a task, if the task has exactly the events that its writer has seen.
-- Gives 1 if it was added, 0 if the writer is behind, 2 if it must wait, and 3 at the limit of tasks.
local task, turn, open, due, asking, unsynced, sessions = unpack(KEYS)
local id, step, entry, writer, mark, expires, most, kept = unpack(ARGV)

local promised = redis.call('GET', turn)
if promised and promised ~= writer then return 2 end
if redis.call('LLEN', task) ~= tonumber(step) then
  -- The loser goes next, or a busy replica would always be one event ahead of it.
  redis.call('SET', turn, writer, 'PX', 100)
  return 0
end
if mark == 'opens' and redis.call('ZCARD', open) >= tonumber(most) then return 3 end

-- A full store refuses only a script's first write, so nothing is half done.
redis.call('RPUSH', task, entry)
redis.call('SADD', unsynced, id .. ' ' .. step)
redis.call('EXPIRE', unsynced, kept)
if promised then redis.call('DEL', turn) end
if mark == 'opens' then
  redis.call('ZADD', open, 0, id)
  redis.call('ZADD', due, expires, id)
elseif mark == 'asks' then
  redis.call('SADD', asking, id)
elseif mark == 'answers' then
  redis.call('SREM', asking, id)
elseif mark == 'finishes' then
  redis.call('ZREM', open, id)
  redis.call('ZREM', due, id)
  redis.call('SREM', asking, id)
  redis.call('DEL', sessions)
  redis.call('EXPIRE', task, kept)
end
return 1
