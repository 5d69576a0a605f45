-- Raising a quota to its recorded total, and resetting an owner. A reset leaves
-- an entry of kind 128 and rule ID 0, which goes on: the generation, as an int64.
-- That is too wide for a double, so it is compared in halves.
local function usage()
  local TAG, SIZE = '\128\0\0\0\0\0\0\0\0', HEAD + 8

  -- Returns a number whose sign says how the generation compares with that of
  -- the owner's last reset. Any generation is later than none.
  local function sinceReset(owner, low, high)
    local value, at, size = find(owner, TAG)
    if not at or size < SIZE then return 1 end
    local lastLow, lastHigh = decode('<I4i4', value, at + HEAD)
    return high ~= lastHigh and high - lastHigh or low - lastLow
  end

  local function raise(quota)
    local c, expires, used, low, high = {}
    c.owner, c.tag, expires, used, low, high, cursor = decode('<Hc9ddI4i4', request, cursor)
    if expires > now and sinceReset(c.owner, low, high) >= 0 then
      quota.look(c)
      quota.save(c, math.max(c.used, used), expires)
    end
  end

  local function reset()
    local owner, memory, low, high
    owner, memory, low, high, cursor = decode('<HdI4i4', request, cursor)
    if sinceReset(owner, low, high) > 0 then
      values[owner] = encode('<Hc9dI4i4', SIZE, TAG, now + memory, low, high)
      lastExpiry[owner], changed[owner] = now + memory, true
    end
  end

  return {raise = raise, reset = reset}
end
