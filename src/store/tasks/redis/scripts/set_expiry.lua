-- Gives each of these keys the expiry that it should have, whichever version of the guard wrote it.
local due, finished = unpack(KEYS, 1, 2)
local sets_expiry = ARGV[1] == '1'
local SHARED_KINDS = { open = true, due = true, asking = true, finished = true }

local function expire_at(key, time)
  if sets_expiry then redis.call('PEXPIREAT', key, time) else redis.call('PERSIST', key) end
end

write_even_if_full()
local start = now()
for i = 3, #KEYS do
  local key = KEYS[i]
  local kind, name = string.match(key, '^taskgate:v1:(%a+):?(.*)')
  if SHARED_KINDS[kind] then
    expire_at(key, start + SHARED_LIFETIME)
  elseif kind == 'ledger' then
    local expires = ledger_expiry(redis.call('HGET', key, 'expires') or '')
    if expires < start then redis.call('DEL', key) else expire_at(key, expires) end
  elseif kind == 'task' then
    local expires, left = redis.call('ZSCORE', due, name), redis.call('PTTL', key)
    if expires then
      -- A task that expired while no replica ran still gets its time to be closed.
      if left == -1 or not sets_expiry then expire_at(key, math.max(tonumber(expires), start) + TIME_TO_CLOSE) end
    elseif left == -1 then
      expire_at(key, start + SHARED_LIFETIME)
    elseif left >= 0 and left <= FINISHED_LIFETIME then
      redis.call('ZADD', finished, 'NX', start + left, key)
      expire_at(finished, start + SHARED_LIFETIME)
    end
  end
end
return STORED
