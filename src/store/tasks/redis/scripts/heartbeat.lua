-- Says that a replica is running, even in a full store. Returns the three fields of `StoreHealth`.
local alive, finished = unpack(KEYS)
local writer, lifetime = unpack(ARGV)

local is_full = not first_write('SET', alive, writer, 'PX', lifetime)
if is_full then
  write_even_if_full()
  redis.call('SET', alive, writer, 'PX', lifetime)
end
-- These tasks have expired by themselves.
redis.pcall('ZREMRANGEBYSCORE', finished, '-inf', now())

local used, limit, policy = memory()
-- The last sixteenth is left for closing tasks and for the results of calls that are under way.
is_full = is_full or (limit and used > limit * 15 / 16)
local is_crowded = is_full or (limit and used > limit * 3 / 4)
-- A `volatile-*` policy evicts exactly the keys that have an expiry.
local sets_expiry = policy and not string.find(policy, 'volatile', 1, true)
return { is_full and 1 or 0, is_crowded and 1 or 0, sets_expiry and 1 or 0 }
