
-- Holding a quota to a limiter's statement, and resetting an owner. The functions
-- have the names of those in internal/count/shares.go, which explains them.
--
-- A reset leaves an entry of kind 128 and rule ID 0 that holds its generation as an
-- int64. That is too wide for a double, so it comes in halves, as step and mark.
local reading, reconcile, reset
if usesUsage == 1 then
  local APPLIED, OUTDATED, AUDITING, SHARED = 1, 2, 4, 8
  local AUDIT_TIME, RESET_GRACE, TRANSIT_TIME, RESET_MEMORY = 4000000, 5000000, 1000000, 48 * 3600 * 1000000
  local min, max = math.min, math.max

  -- Returns a number whose sign says how a generation compares with that of the
  -- owner's last reset, and the time of that reset. Any generation is later than none.
  local function sinceReset(value, high, low)
    local at, size, expires = find(value, '\128\0\0\0\0\0\0\0\0', 1)
    if not expires or expires <= now or size < HEADER_SIZE + 8 then return 1 end
    local lastLow, lastHigh = decode('<I4i4', value, at + HEADER_SIZE)
    return high ~= lastHigh and high - lastHigh or low - lastLow, expires - RESET_MEMORY
  end

  -- The reading of the statement being applied, which comes as the charge before it.
  local r = {}
  function reading(charge)
    local flags = charge[EPOCH]
    r.age, r.used, r.start, r.saved, r.savedFrom = charge[LIMIT], unpack(charge, COST, MARK)
    r.present, r.hasRow, r.mayLower = flags % 2 == 1, flags % 4 >= 2, flags >= 4
    return 0, 0, 0
  end

  local function sane(a, b, c, d, e)
    return math.abs(a) + math.abs(b) + math.abs(c) + math.abs(d) + math.abs(e) < 2^56 -- false for NaN too
  end

  -- Returns a quota's table of shares, without whatever is damaged, and the
  -- limiter's own share in it.
  local function readShares(value, at, size, usable)
    local t, own = {recorded = 0, recordedAt = 0, began = 0, auditRecorded = 0, drift = 0}
    if usable then
      local recorded, recordedAt, began, auditRecorded, drift = decode('<ddddd', value, at + HEADER_SIZE)
      if sane(recorded, recordedAt, began, auditRecorded, drift) then
        t.recorded, t.recordedAt, t.began, t.auditRecorded, t.drift = recorded, recordedAt, began, auditRecorded, drift
      end
      for from = at + SHARES_START, at + size - 1, SHARE_SIZE do
        local name, leaseEnd, total, epoch, recent = decode('<c8dddd', value, from)
        if sane(leaseEnd, total, epoch, recent, 0) then
          t[#t + 1] = {holder = name, leaseEnd = leaseEnd, total = total, epoch = epoch, recent = recent}
          if name == holder then own = t[#t] end
        end
      end
    end
    if not own then
      own = {holder = holder, leaseEnd = 0, total = 0, epoch = 0, recent = 0}
      t[#t + 1] = own
    end
    return t, own
  end

  -- Returns the entry for a table of shares, or '' if it needs none, and the answer.
  local function writeShares(t, tag, periodEnd)
    local parts, answer = {''}, t.began ~= 0 and APPLIED + AUDITING or APPLIED
    local shared = false
    for i = 1, min(#t, MAX_SHARES) do
      local share = t[i]
      if share.total ~= 0 or share.recent ~= 0 then
        parts[#parts + 1] = encode('<c8dddd', share.holder, share.leaseEnd, share.total, share.epoch, share.recent)
        shared = shared or share.holder ~= holder and share.holder ~= UNRECORDED
      end
    end
    if #parts == 1 and t.began == 0 then return '', answer end
    parts[1] = encode('<Hc9dddddd', SHARES_START + (#parts - 1) * SHARE_SIZE, tag, periodEnd,
      t.recorded, t.recordedAt, t.began, t.auditRecorded, t.drift)
    return table.concat(parts), shared and answer + SHARED or answer
  end

  local function review(t, drift, readAt)
    local correction = 0
    if t.began ~= 0 and t.drift ~= 0 and drift ~= 0 then
      if readAt + TRANSIT_TIME < t.began + AUDIT_TIME then
        return 0
      elseif t.drift > 0 and drift > 0 then
        correction = min(t.drift, drift)
      elseif t.drift < 0 and drift < 0 and r.mayLower then
        correction = max(t.drift, drift)
      end
    end
    t.began, t.auditRecorded, t.drift, drift = 0, 0, 0, drift - correction
    if drift > 0 or drift < 0 and r.mayLower then t.began, t.auditRecorded, t.drift = now, t.recorded, drift end
    return correction
  end

  -- Returns the quota's new use.
  local function compare(t, used, moved)
    local readAt = now - r.age - TRANSIT_TIME
    if r.used > t.recorded or readAt > t.recordedAt then t.recorded, t.recordedAt = r.used, now end

    local base, explicable = used, 0
    for _, share in ipairs(t) do
      base = base - share.total
      if share.holder ~= holder and share.holder ~= UNRECORDED then
        if share.leaseEnd <= now and r.mayLower then
          used, share.total, share.recent = used - share.total, 0, 0
        end
        explicable = explicable + max(share.total, 0)
      end
    end
    local raised = max(r.used - base - explicable, 0)
    t.drift = t.drift - raised - (r.savedFrom < t.auditRecorded and moved or 0)
    return used + raised + review(t, t.recorded - base - raised, readAt)
  end

  -- Applies a statement, and returns its answer in place of a use.
  function reconcile(charge, value, at, size, expires)
    local tag, shareLease, epoch, stated, periodEnd, high, low = unpack(charge, TAG, MARK)
    local order, resetAt = sinceReset(value, high, low)
    if order < 0 and now - r.age < resetAt + RESET_GRACE then return OUTDATED, 0, 0 end
    local running = expires > 0
    if periodEnd <= now or r.hasRow and r.start > now then return APPLIED, 0, 0 end
    if running and expires ~= periodEnd and not r.hasRow then return r.present and APPLIED or OUTDATED, 0, 0 end
    local used = period({[COST] = 0}, value, at, size, expires)
    if not used then return end

    local sharesTag, sharesSize, usable = sharesAt(charge, value, at + size, running)
    local t, own = readShares(value, at + size, sharesSize, usable)
    if own.epoch > epoch + 1 then return APPLIED, 0, 0 end
    if own.epoch <= epoch then own.epoch, own.recent = epoch + 1, 0 end
    local total = stated + own.recent
    local moved = min(r.saved, max(own.total - total, 0))
    used = used + total - own.total + moved
    own.total, own.leaseEnd = total, now + shareLease
    if r.present then used = compare(t, used, moved) end
    used = min(max(used, 0), MAX_USED)

    local shares, answer = writeShares(t, sharesTag, periodEnd)
    if not (running or r.hasRow or used > 0 or shares ~= '') then return answer, 0, 0 end
    return answer, 0, periodEnd, encode('<Hc9dd', HEADER_SIZE + 8, tag, periodEnd, used) .. shares, size + sharesSize
  end

  -- Returns the owner's value after a reset, unless this one or a later one has been
  -- applied. Of all its counters, only the ends of running quotas are left.
  function reset(charge, value)
    local tag, high, low = charge[TAG], charge[STEP], charge[MARK]
    if sinceReset(value, high, low) <= 0 then return 0, 0, 0 end
    local QUOTA_KIND = 5
    local kept = encode('<Hc9dI4i4', HEADER_SIZE + 8, tag, now + RESET_MEMORY, low, high)
    local at, size, expires = find(value, nil, 1)
    while expires do
      if expires > now and size == HEADER_SIZE + 8 and string.byte(value, at + 2) == QUOTA_KIND then
        kept = kept .. sub(value, at, at + HEADER_SIZE - 1) .. encode('<d', 0)
      end
      at, size, expires = find(value, nil, at + size)
    end
    return 0, 0, 0, kept, #value
  end
end
