
-- A concurrency limit has no entry. Its extra key is a sorted set of permits,
-- scored by the millisecond at which each one's lease ends. A permit is 8 bytes.
--
-- A waiter that is refused (step is 1) leaves a mark: the members 'awaited' and 'awaited too'.
-- They are no permits: their score of -1 keeps them out of every count, and pruning must leave
-- them. The next release removes them in the same ZREM, and tells the waiters; see notices.go.
-- There are two so that ZREM's count shows the mark even if the permit had lapsed:
-- 0 or 1 is no mark, and 2 or 3 is one.
local permits, renew
if usesPermits == 1 then
  -- What PTTL says of a missing key, and by how many milliseconds a key outlasts a new lease.
  local NO_KEY, KEY_SLACK = -2, 1000
  local nowMillis, leaseMillis = (realNow - realNow % 1000) / 1000, decode('<d', request, LEASE_AT)
  -- The numbers that commands take, each written out on first use.
  local afterNow, leaseEnd, keyLife
  -- What is known of each extra key: the permits that are held, and its milliseconds to live.
  local counts, lives = {[ownerCount + 1] = false}, {[ownerCount + 1] = false}

  -- Counts the permits that are held. It deletes a key of another type.
  local function count(extra)
    afterNow = afterNow or string.format('(%.0f', nowMillis)
    local held = redis.pcall('ZCOUNT', KEYS[extra], afterNow, '+inf')
    if type(held) ~= 'number' then
      call('DEL', KEYS[extra])
      damaged, lives[extra], held = extra, NO_KEY, call('ZCOUNT', KEYS[extra], afterNow, '+inf')
    end
    counts[extra] = held
    return held
  end

  -- Adds the permit, or renews it, with a whole lease. Another instance may have a longer
  -- lease, so the key's life never shrinks. Permits that have lapsed count for nothing,
  -- and are removed when it grows, which is once a second on a busy key.
  local function hold(extra, permit)
    local key, life = KEYS[extra], lives[extra]
    leaseEnd = leaseEnd or string.format('%.0f', nowMillis + leaseMillis)
    -- A permit that was there already may or may not have been counted.
    counts[extra] = call('ZADD', key, leaseEnd, permit) == 1 and counts[extra] + 1
    if life < leaseMillis then
      keyLife, lives[extra] = keyLife or string.format('%d', leaseMillis + KEY_SLACK), leaseMillis
      call('PEXPIRE', key, keyLife)
      if life ~= NO_KEY then call('ZREMRANGEBYSCORE', key, '0', string.format('%.0f', nowMillis)) end
    end
  end

  -- Takes a permit for a cost of 1, frees one for -1, and counts those that are held.
  function permits(charge, _, _, _, _, writing, extra, permit)
    local cost = charge[COST]
    if cost < 0 then
      local key = KEYS[extra]
      local removed = redis.pcall('ZREM', key, permit, 'awaited', 'awaited too')
      if removed == 2 or removed == 3 then
        redis.pcall('PUBLISH', string.match(key, '^[^{]*') .. 'freed', key)
      elseif removed ~= 1 and removed ~= 0 then
        count(extra)
        call('ZREM', key, permit) -- raises the error, unless it was the key's type
      end
      -- The key goes with its last permit.
      if lives[extra] then lives[extra] = false end
      return count(extra), 0, 0
    end
    local taking = writing and cost > 0
    if taking and not lives[extra] then
      local life = call('PTTL', KEYS[extra])
      lives[extra] = life
      if life == NO_KEY then counts[extra] = 0 end
    end
    local held = counts[extra] or count(extra)
    if cost > 0 and held + cost > charge[LIMIT] then
      if cost > charge[LIMIT] then return held, NEVER, 0 end
      -- Some permit is held, so the key exists and has an expiry.
      if charge[STEP] == 1 then redis.pcall('ZADD', KEYS[extra], '-1', 'awaited', '-1', 'awaited too') end
      return held, BUSY, 0
    end
    if not taking then return held, 0, 0 end
    return held + 1, 0, 0, nil, nil, hold
  end

  -- Extends a permit's lease, and returns a use of 1 if it was still there. It adds
  -- no permit, because a renewal may arrive after the permit's release.
  function renew(_, _, _, _, _, _, extra, permit)
    if type(redis.pcall('ZSCORE', KEYS[extra], permit)) ~= 'string' then return 0, 0, 0 end
    lives[extra] = lives[extra] or call('PTTL', KEYS[extra])
    hold(extra, permit)
    return 1, 0, 0
  end
end
