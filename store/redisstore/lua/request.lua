-- The script is the files of this directory joined in the order that script.go
-- gives. It mirrors internal/count decision for decision. Times are
-- microseconds, and numbers are little-endian doubles that hold integers.
--
-- Redis runs all of it on every call, and strings, tables and closures are most of
-- what that costs. So an algorithm's functions are made only if the request uses it,
-- and script.go writes the value of each constant, named in capitals, in its place.

local call, encode, decode, sub = redis.call, struct.pack, struct.unpack, string.sub

local MAX_USED = 999999999999999
-- Waits that are not times. A charge that fits has a wait of 0.
local NEVER, BUSY, WRONG_PERIOD, POSTPONED, OLD_CHARGE = -1, -2, -3, -4, -5

local request = ARGV[1]
-- An empty request stands in for one that was written too late; see send.go.
if request == '' then return 'skipped' end
local ownerCount, usesBucket, usesSliding, usesPermits, usesShares, usesUsage, usesShortcut, testTime = decode('<HBBBBBBd', request)
-- The positions of the rest of the request; wire.go has its format.
local LEASE_AT, HOLDER_AT, GROUPS_AT = 17, 25, 33
-- A charge is an array of these fields. The first is free for its algorithm to use.
local CHARGE, CHARGE_SIZE = '<BBBBc9dddddd', 61
local NOTE, JOB, ROLE, ENDS_OWNER, HAS_EXTRA, TAG, LIMIT, EPOCH, COST, WINDOW, STEP, MARK = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
-- The roles besides that of an enforced charge.
local SHADOW, LOOK, SHADOW_LOOK = 1, 2, 3

local clock = call('TIME')
local realNow = clock[1] * 1000000 + clock[2]
local now = testTime > 0 and testTime or realNow

-- The index in KEYS of a key that held something which this script never wrote.
local damaged = 0
-- What this script has done for the running operation, in bytes gone through.
local work = 0

-- Returns the seconds for which to keep a key that matters until the given time.
-- The key outlasts that whole second, so a write that moves the time within it need
-- not set an expiry. At 10.7 s, a key that matters until 12.2 s gets 12 - 10 + 1 = 3 s.
local lastSeconds, lastText
local function lifetime(expires)
  local seconds = (expires - expires % 1000000 - now + now % 1000000) / 1000000 + 1
  if seconds ~= lastSeconds then
    -- A test's time may stand still while keys age.
    lastSeconds, lastText = seconds, string.format('%d', testTime > 0 and seconds + 3600 or seconds)
  end
  return lastText
end
