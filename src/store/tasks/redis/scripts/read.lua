-- Returns the length of a family's list, and those of its entries from a step on that fit in a number of
-- bytes. So the page is empty if the first entry alone is too large.
local task = KEYS[1]
local step, count, room = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local length, page = redis.call('LLEN', task), {}
for index = step, math.min(step + count, length) - 1 do
  local entry = redis.call('LINDEX', task, index)
  room = room - #entry
  if room < 0 then break end
  table.insert(page, entry)
end
return { length, page }
