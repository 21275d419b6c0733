-- Every script starts with this file, which holds the rules for the store's memory and for its keys' lifetimes.

-- The replies of a script that writes. `WriteReply` has the same numbers.
local BEHIND, STORED, WAIT, TOO_MANY, FULL, OVER_SHARE = 0, 1, 2, 3, 4, 5

local HOUR, DAY = 3600 * 1000, 24 * 3600 * 1000
-- How long a finished task can still be looked up.
local FINISHED_LIFETIME = HOUR
-- How long an unfinished task outlasts its `expires_at`, so that a replica has time to close it.
local TIME_TO_CLOSE = DAY
-- The lifetime of an index, or of a ledger with no window. It is longer than any task's, and running replicas renew it.
local SHARED_LIFETIME = 400 * DAY

-- A task may always hold this many bytes, unless the store is full.
local SMALL_SHARE = 64 * 1024
-- What one task may hold if the store does not tell its size.
local BLIND_SHARE = 64 * 1024 * 1024

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A ledger outlasts its last window by an hour, in case the clocks of the replicas and the store differ.
local function ledger_expiry(needed_until)
  local latest = now() + SHARED_LIFETIME
  return math.min((tonumber(needed_until) or latest) + HOUR, latest)
end

-- Returns the bytes in use, the most that may be used, and the eviction policy. Returns nothing on a
-- service that keeps `INFO` from its users.
local function memory()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return end
  local function number(name) return tonumber(string.match(info, '\n' .. name .. ':(%d+)')) or 0 end
  local limit = number('maxmemory')
  if limit == 0 then limit = number('total_system_memory') end
  if limit == 0 then return end
  local used = number('used_memory') - number('mem_not_counted_for_evict')
  return used, limit, string.match(info, '\nmaxmemory_policy:([%w-]+)')
end

-- A task may hold a quarter of the memory that is free. Its share shrinks as the store fills, so a few large
-- tasks stop growing while there is still room for the others.
local function is_over_share(bytes)
  if bytes <= SMALL_SHARE then return false end
  local used, limit = memory()
  return bytes > (limit and (limit - used) / 4 or BLIND_SHARE)
end

-- A full store refuses only a script's first write, so that nothing is left half done. This makes that
-- write, and returns false if the store is full.
local function first_write(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return true end
  if string.find(reply.err, 'OOM ', 1, true) then return false end
  error(reply)
end

-- A full store allows a deletion, and then every later write of the same script.
local function write_even_if_full()
  redis.call('DEL', 'taskgate:v1:nothing')
end

