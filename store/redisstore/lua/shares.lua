
-- The shares of a recorded quota, as in internal/count/shares.go. They are an entry of
-- their own, of kind 129 with the quota's rule ID, so that the quota's entry stays
-- as the first release reads it. It comes directly after the quota's, and after the header has
--
--   recorded  recordedAt  auditBegan  auditRecorded  auditDrift
--
-- and then, for each share,
--
--   holder (8 bytes)  leaseEnd  total  epoch  recent
local SHARES_KIND, SHARES_START, SHARE_SIZE, MAX_SHARES = 129, HEADER_SIZE + 40, 40, 1500
local SHARE_LEASE, UNRECORDED = 10000000, '(nobody)'

local holder, sharesAt, attribute
if usesShares == 1 or usesUsage == 1 then
  holder = sub(request, HOLDER_AT, HOLDER_AT + 7)

  -- Returns the tag of the shares of a charge's quota, their size if they are at the position
  -- or else 0, and whether they can be used. They cannot if the quota's period was not running.
  function sharesAt(charge, value, at, running)
    local tag = charge[NOTE]
    if not tag then
      tag = '\129' .. sub(charge[TAG], 2)
      charge[NOTE] = tag
    end
    local rest = #value + 1 - at
    if rest < HEADER_SIZE then return tag, 0 end
    local size, found, expires = decode('<Hc9d', value, at)
    if found ~= tag or size < HEADER_SIZE or size > rest then return tag, 0 end
    return tag, size, running and expires > now and expires < 2^53 and size >= SHARES_START and (size - SHARES_START) % SHARE_SIZE == 0
  end

  -- Returns a quota's new entry followed by its shares, with the change in its use added to
  -- one of them, and the size that both had. at is the position after the quota's entry.
  function attribute(charge, value, at, quotaSize, running, periodEnd, used, change)
    local epoch, name, leaseEnd = charge[EPOCH], holder, now + SHARE_LEASE
    if epoch < 0 then name, leaseEnd = UNRECORDED, periodEnd end
    local tag, size, usable = sharesAt(charge, value, at, running)
    local stop, found = at + size, usable and string.find(value, name, at + SHARES_START, true)
    -- The name may also stand in the shares of a later quota.
    if found and found < stop and (stop - found) % SHARE_SIZE == 0 then
      local oldLeaseEnd, total, latest, recent, following = decode('<dddd', value, found + 8)
      if epoch == latest then recent = recent + change elseif epoch > latest then latest, recent = epoch, change end
      if oldLeaseEnd > leaseEnd then leaseEnd = oldLeaseEnd end
      local both = encode('<Hc9ddc0dddd', HEADER_SIZE + 8, charge[TAG], periodEnd, used,
        sub(value, at, found + 7), leaseEnd, total + change, latest, recent)
      return following < stop and both .. sub(value, following, stop - 1) or both, quotaSize + size
    end
    local quota = encode('<Hc9dd', HEADER_SIZE + 8, charge[TAG], periodEnd, used)
    if usable and size >= SHARES_START + MAX_SHARES * SHARE_SIZE then return quota end
    local body = usable and sub(value, at + HEADER_SIZE, stop - 1) or encode('<ddddd', 0, 0, 0, 0, 0)
    return quota .. encode('<Hc9d', HEADER_SIZE + #body + SHARE_SIZE, tag, periodEnd) .. body
      .. encode('<c8dddd', name, leaseEnd, change, epoch > 0 and epoch or 0, epoch > 0 and change or 0), quotaSize + size
  end
end
