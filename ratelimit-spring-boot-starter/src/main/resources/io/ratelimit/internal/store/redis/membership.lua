-- Registers the instance id ARGV[1] in the sorted set KEYS[1], with a TTL of ARGV[2] milliseconds.
-- Returns {rank of the instance by id, instance count, 1 if the instance was not registered before and otherwise 0}.
-- A TTL of 0 removes the instance, and returns {number of members removed, 0, 0}.
local key, instanceId, ttlMillis = KEYS[1], ARGV[1], tonumber(ARGV[2])
if ttlMillis == 0 then
  return {redis.call('ZREM', key, instanceId), 0, 0}
end

local time = redis.call('TIME')
local nowMillis = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', key, '-inf', nowMillis)
local addedCount = redis.call('ZADD', key, nowMillis + ttlMillis, instanceId)
redis.call('PEXPIRE', key, ttlMillis)

local instanceIds, rank = redis.call('ZRANGE', key, 0, -1), 0
for _, otherId in ipairs(instanceIds) do
  if otherId < instanceId then
    rank = rank + 1
  end
end
return {rank, #instanceIds, addedCount}
