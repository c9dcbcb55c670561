-- KEYS[1] is a sorted set of the most recent keys that were deleted deliberately, scored by the deletion time in
-- microseconds. ARGV is one of:
--
--   add TTL key...   Adds the keys. The set expires after TTL milliseconds. A TTL of 0 leaves its expiry unchanged.
--   find key         Returns {time}, an upper bound for the time at which the key was last deleted, or {0}.
--   since TIME       Returns the keys that were deleted after TIME, each followed by its deletion time.
local listKey, MAX_KEYS = KEYS[1], 10000

-- Returns the time before which deletions may have been trimmed from the set, or nil if the set is not full.
local function getCutoffTime()
  return redis.call('ZRANGE', listKey, -MAX_KEYS, -MAX_KEYS, 'WITHSCORES')[2]
end

if ARGV[1] == 'find' then
  -- Reads the score with ZADD XX INCR 0, because a minimal ACL for the limiter does not permit ZSCORE.
  return {tonumber(redis.call('ZADD', listKey, 'XX', 'INCR', 0, ARGV[2]) or getCutoffTime() or 0)}
end
if ARGV[1] == 'since' then
  local page = redis.call('ZRANGEBYSCORE', listKey, '(' .. ARGV[2], '+inf', 'WITHSCORES')
  for i = 2, #page, 2 do
    page[i] = tonumber(page[i])
  end
  return page
end
local time = redis.call('TIME')
local nowMicros = string.format('%d', time[1] * 1000000 + time[2])
for i = 3, #ARGV do
  redis.call('ZADD', listKey, nowMicros, ARGV[i])
end
local cutoffTime = getCutoffTime()
if cutoffTime then
  redis.call('ZREMRANGEBYSCORE', listKey, '-inf', string.format('(%d', tonumber(cutoffTime)))
end
if ARGV[2] ~= '0' then
  redis.call('PEXPIRE', listKey, ARGV[2])
end
return {}
