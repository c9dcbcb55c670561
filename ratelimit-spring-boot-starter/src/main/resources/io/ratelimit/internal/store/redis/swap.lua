-- Performs a compare-and-swap (CAS) on each of KEYS, which must be distinct. The script reads only the bucket header
-- that all algorithms share. docs/stored-formats.md describes the bytes, and AcquireDeltaTest verifies that the offsets
-- in this script match BucketFormat.
--
-- ARGV[1] contains the earliest and the latest time at which the script may run, in microseconds. Three arguments
-- follow for each key:
--   parameters  fullBy, contentionStart, priorityMicros, an acquire delta or zeros, and the version stamp of the
--               expected value (see RedisStore.encodeCasParameters). If fullBy is SAME_BYTES, the whole expected value
--               replaces the stamp. If fullBy is ABSENT, the key must not exist. For a delta on a bucket with a write
--               log, the result of LoggedWrite.encodeEntryReplacement follows the stamp.
--   value       The value to store.
--   ttl         The value's TTL in milliseconds. '0' deletes the key, and '' compares without writing the value.
--
-- Returns the time in microseconds, then (index, status code, current value) for each key whose status is not APPLIED.
-- Outside the time range of ARGV[1], returns {time, 0} and changes nothing.
local NOT_APPLIED, PRIORITY_DENIED, REPLACED, DELTA_APPENDED = 1, 2, 3, 4
local SAME_BYTES, ABSENT = -1, -2
local MAX_DELTAS, MAX_LENGTH_FOR_DELTA = 8, 1000
local LOG_ENTRY_LENGTH = 17
-- The maximum rounding error of a time in nanoseconds, because Lua represents numbers as doubles.
local PRECISION_NANOS = 1000
-- A TTL of more than 31 years belongs to a lifetime window. Its key gets no TTL, so that no volatile policy evicts it.
local PERMANENT_TTL_DIGITS = 13
local CLAIM_PREFIX = '\255T'
local call, sub, byte, unpackBytes = redis.call, string.sub, string.byte, struct.unpack

-- Appends an acquire delta to a bucket that another instance has written, if the bucket has the same quota and enough
-- spare permits. Returns whether the delta was appended.
local function appendDelta(key, current, parameters, value, ttl)
  local acquiredAt, cost, delayNanos, isolatedFullAt = unpackBytes('>i8i4i8i8', parameters, 25)
  if cost == 0 or #current < 63 or #current > MAX_LENGTH_FOR_DELTA then
    return false
  end
  local version, fullBy, changedAt, sparePermits, deltaCount, fullAt = unpackBytes('>Bxxxxxxxxi8i8i4Bi8', current)
  local isLogged = #parameters > 61
  local quotaEnd = 63 + (isLogged and byte(parameters, 62) or byte(value, 63))
  if version ~= 1 or cost > sparePermits or deltaCount >= MAX_DELTAS
      or acquiredAt < changedAt or acquiredAt + PRECISION_NANOS > fullAt
      or sub(current, 47, quotaEnd) ~= sub(value, 47, quotaEnd) then
    return false
  end
  if isLogged then
    local entryStart, entryEnd = string.find(current, sub(parameters, 63, 62 + LOG_ENTRY_LENGTH), quotaEnd + 1, true)
    if not entryStart then
      return false
    end
    current = sub(current, 1, entryStart - 1) .. sub(parameters, 63 + LOG_ENTRY_LENGTH) .. sub(current, entryEnd + 1)
  end
  fullBy = math.max(fullBy + delayNanos, isolatedFullAt) + PRECISION_NANOS
  local delta = sub(parameters, 25, 36)
  call('SET', key,
    struct.pack('>c9i8c8i4Bc0c0', value, fullBy, delta, sparePermits - cost, deltaCount + 1, sub(current, 31), delta),
    'PX', string.format('%d', math.floor(ttl + (fullBy - unpackBytes('>i8', value, 10)) / 1000000)))
  return true
end

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local earliest, deadline = unpackBytes('>i8i8', ARGV[1])
if now < earliest or now > deadline then
  return {now, 0}
end

local reply, replyLength = {now}, 1
local storedValues = call('MGET', (table.unpack or unpack)(KEYS))
for i = 1, #KEYS do
  local key, current = KEYS[i], storedValues[i]
  local parameters, value, ttl = ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  local fullBy, contentionStart, priorityMicros = unpackBytes('>i8i8i8', parameters)

  -- A priority claim is stored as a prefix of the value, until the next write replaces both.
  local activeClaimStart
  if fullBy >= 0 and current and byte(current) == 255 and #current > 18 and sub(current, 1, 2) == CLAIM_PREFIX then
    local claimStart, claimExpiresAt = unpackBytes('>i8i8', current, 3)
    current = sub(current, 19)
    if claimExpiresAt > now and claimExpiresAt < now + 10000000 then
      activeClaimStart = claimStart
    end
  end

  local matches = fullBy > 0 or fullBy == ABSENT
  if current and fullBy < 0 then
    matches = fullBy == SAME_BYTES and current == sub(parameters, 53)
  elseif current then
    matches = sub(current, 1, 9) == sub(parameters, 53, 61)
      or (matches and #current >= 17 and byte(current) == 1 and unpackBytes('>i8', current, 10) <= fullBy)
  end

  local code
  if activeClaimStart and activeClaimStart < contentionStart and ttl ~= '' then
    code = PRIORITY_DENIED
  elseif not matches and current and appendDelta(key, current, parameters, value, ttl) then
    code = DELTA_APPENDED
  elseif not matches then
    code = NOT_APPLIED
    if priorityMicros > 0 and current and ttl ~= '' then
      call('SET', key,
        CLAIM_PREFIX .. struct.pack('>i8i8', contentionStart, now + priorityMicros) .. current, 'KEEPTTL')
    end
  elseif ttl == '' then
    if activeClaimStart == contentionStart then
      call('SET', key, current, 'KEEPTTL')
    end
  elseif ttl == '0' then
    call('DEL', key)
  elseif current then
    call('SET', key, value, 'PX', ttl)
  elseif not call('SET', key, value, 'PX', ttl, 'NX') then
    -- The key exists but is not a string, so MGET reported it as missing.
    call('SET', key, value, 'PX', ttl)
    code = REPLACED
  end

  if #ttl >= PERMANENT_TTL_DIGITS and code ~= NOT_APPLIED and code ~= PRIORITY_DENIED then
    call('PERSIST', key)
  end
  if code then
    reply[replyLength + 1], reply[replyLength + 2], reply[replyLength + 3] =
      i, code, current and sub(current, 1, 16384) or 0
    replyLength = replyLength + 3
  end
end
return reply
