-- Reads the eviction statistics of the server that holds KEYS[1]. Returns an empty array if INFO is not permitted.
-- Otherwise returns {time in microseconds, run_id, evicted_keys, maxmemory_policy, number of FLUSH* calls}.
if redis.acl_check_cmd and not redis.acl_check_cmd('INFO', 'stats') then
  return {}
end

local function readInfoField(section, field)
  local sectionText = redis.pcall('INFO', section)
  return type(sectionText) == 'string' and string.match(sectionText, '\n' .. field .. ':(%S+)') or nil
end

local evictedKeyCount = tonumber(readInfoField('stats', 'evicted_keys') or '')
if not evictedKeyCount then
  return {}
end
local flushCount, commandStats = 0, redis.pcall('INFO', 'commandstats')
for callCount in string.gmatch(type(commandStats) == 'string' and commandStats or '',
    'cmdstat_flush%a+:calls=(%d+)') do
  flushCount = flushCount + callCount
end
local time = redis.call('TIME')
return {
  time[1] * 1000000 + time[2], readInfoField('server', 'run_id') or '', evictedKeyCount,
  readInfoField('memory', 'maxmemory_policy') or '', flushCount
}
