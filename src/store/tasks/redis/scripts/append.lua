-- Adds one event to a family and writes the ledgers that it changes, if neither has changed since it was read.
-- With an empty entry, it only says what would happen.
-- Each further key is a ledger, and has four further arguments: its version as last seen, and its new version, state
-- and expiry. A ledger that was only read has no new version.
local task, turn, open, due, asking, finished, unsynced, sessions = unpack(KEYS, 1, 8)
local id, step, entry, writer, change, expires, limit, size, is_essential, sets_expiry = unpack(ARGV, 1, 10)
local ledgers = #KEYS - 8

local function expire_shared(key)
  if sets_expiry == '1' then redis.call('PEXPIRE', key, SHARED_LIFETIME) end
end

local promised = redis.call('GET', turn)
if promised and promised ~= writer then return WAIT end
if redis.call('LLEN', task) ~= tonumber(step) then
  -- The loser goes next, because otherwise a busy replica would always be one event ahead of it.
  first_write('SET', turn, writer, 'PX', 100)
  return BEHIND
end
for i = 1, ledgers do
  if (redis.call('HGET', KEYS[8 + i], 'version') or '') ~= ARGV[7 + 4 * i] then return BEHIND end
end
if change == 'opens' and redis.call('ZCARD', open) >= tonumber(limit) then return TOO_MANY end
if is_essential ~= '1' and is_over_share(tonumber(size)) then return OVER_SHARE end
if entry == '' then return STORED end

if is_essential == '1' then write_even_if_full() end
if not first_write('RPUSH', task, entry) then return FULL end
for i = 1, ledgers do
  local ledger, version, state, needed_until = KEYS[8 + i], unpack(ARGV, 8 + 4 * i, 10 + 4 * i)
  if version ~= '' then
    redis.call('HSET', ledger, 'version', version, 'state', state, 'expires', needed_until)
    if sets_expiry == '1' then redis.call('PEXPIREAT', ledger, ledger_expiry(needed_until)) end
  end
end
redis.call('SADD', unsynced, id .. ' ' .. step)
redis.call('PEXPIRE', unsynced, FINISHED_LIFETIME)
if promised then redis.call('DEL', turn) end
if change == 'opens' then
  if sets_expiry == '1' then redis.call('PEXPIREAT', task, expires + TIME_TO_CLOSE) end
  redis.call('ZADD', open, 0, id)
  redis.call('ZADD', due, expires, id)
  expire_shared(open)
  expire_shared(due)
elseif change == 'asks' then
  redis.call('SADD', asking, id)
  expire_shared(asking)
elseif change == 'answers' then
  redis.call('SREM', asking, id)
elseif change == 'finishes' then
  redis.call('ZREM', open, id)
  redis.call('ZREM', due, id)
  redis.call('SREM', asking, id)
  redis.call('DEL', sessions)
  redis.call('PEXPIRE', task, FINISHED_LIFETIME)
  redis.call('ZADD', finished, now() + FINISHED_LIFETIME, task)
  expire_shared(finished)
end
return STORED
