-- Reads or appends to the policy log. KEYS[1] is a sorted set of entries, scored by revision. The member with score -1
-- is the head, "<revision> <digest>". ARGV is one of:
--
--   since REVISION COUNT
--       Returns the head, then up to COUNT entries after REVISION, each followed by its revision.
--   append EXPECTED_HEAD NEW_HEAD REMOVED_COUNT removed... added...
--       Returns {1}, or returns {0} and changes nothing if the head is not EXPECTED_HEAD.
local key = KEYS[1]
local head = redis.call('ZRANGEBYSCORE', key, -1, -1)[1] or '0 0'

if ARGV[1] == 'since' then
  local page = redis.call('ZRANGEBYSCORE', key, '(' .. ARGV[2], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[3])
  table.insert(page, 1, head)
  return page
end

if head ~= ARGV[2] then
  return {0}
end
-- When Redis is out of memory, it rejects only a script's first write, and only if that write can allocate memory.
-- ZADD therefore precedes ZREM, so that the script fails before it changes anything.
redis.call('ZADD', key, -1, ARGV[3])
redis.call('ZREM', key, head)
local firstAddedIndex = 5 + tonumber(ARGV[4])
for i = 5, firstAddedIndex - 1 do
  redis.call('ZREM', key, ARGV[i])
end
local lastRevision = tonumber(string.match(ARGV[3], '^%d+'))
for i = firstAddedIndex, #ARGV do
  redis.call('ZADD', key, string.format('%d', lastRevision - (#ARGV - i)), ARGV[i])
end
return {1}
