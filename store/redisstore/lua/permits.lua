
-- A concurrency limit has no entry. Its extra key is a sorted set of permits,
-- scored by the millisecond at which each one's lease ends. mark is the permit,
-- and is returned in place of an expiry.
--
-- A waiter that is refused (step is 1) adds the member 'awaited'. It is no permit:
-- its score of -1 keeps it out of every count, and pruning must leave it. The next
-- release removes it in the same ZREM, and tells the waiters; see notices.go.
local permits, renew
if usesPermits == 1 then
  local nowMillis, leaseMillis = math.floor(realNow / 1000), math.ceil(lease / 1000)
  local present = string.format('%.0f', nowMillis)

  -- Adds the permit, or renews it, with a whole lease.
  local function hold(key, permit)
    call('ZADD', key, string.format('%.0f', nowMillis + leaseMillis), permit)
    -- Another instance may have a longer lease, so the key's life never shrinks.
    if call('PTTL', key) < leaseMillis then call('PEXPIRE', key, string.format('%d', leaseMillis)) end
  end

  -- Takes a permit for a cost of 1, frees one for -1, and counts those that are held.
  function permits(_, _, _, _, _, cost, limit, _, step, mark, extra, writing)
    local key = KEYS[extra]
    local held = redis.pcall('ZCOUNT', key, '(' .. present, '+inf')
    if type(held) ~= 'number' then
      call('DEL', key)
      damaged, held = extra, call('ZCOUNT', key, '(' .. present, '+inf')
    end
    if cost < 0 then
      local permit = encode('<d', mark)
      local leaseEnd = call('ZSCORE', key, permit)
      if call('ZREM', key, permit, 'awaited') == 2 then redis.pcall('PUBLISH', string.match(key, '^[^{]*') .. 'freed', key) end
      if leaseEnd and tonumber(leaseEnd) > nowMillis then held = held - 1 end
    end
    if cost > 0 and held + cost > limit then
      if cost > limit then return held, NEVER, 0 end
      -- Some permit is held, so the key exists and has an expiry.
      if step == 1 then redis.pcall('ZADD', key, '-1', 'awaited') end
      return held, BUSY, 0
    end
    if not writing or cost <= 0 then return held, 0, 0 end
    return held + 1, 0, mark, nil, function()
      hold(key, encode('<d', mark))
      call('ZREMRANGEBYSCORE', key, '0', present)
    end
  end

  -- Extends a permit's lease, and returns a use of 1 if it was still there. It adds
  -- no permit, because a renewal may arrive after the permit's release.
  function renew(_, _, _, _, _, _, _, _, _, mark, extra)
    local key, permit = KEYS[extra], encode('<d', mark)
    if type(redis.pcall('ZSCORE', key, permit)) ~= 'string' then return 0, 0, 0 end
    hold(key, permit)
    return 1, 0, 0
  end
end
