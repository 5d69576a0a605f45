-- A concurrency limit. Its key is a sorted set of permits, scored by the
-- millisecond at which each one's lease ends. c.mark is the permit.
local function permits()
  local nowMillis, leaseMillis = math.floor(realNow / 1000), math.ceil(lease / 1000)
  local present, leaseEnd = format('%.0f', nowMillis), format('%.0f', nowMillis + leaseMillis)
  local future, leaseText = '(' .. present, format('%d', leaseMillis)

  local function look(c)
    local held = redis.pcall('ZCOUNT', KEYS[c.extra], future, '+inf')
    if type(held) ~= 'number' then
      call('DEL', KEYS[c.extra])
      damaged, held = c.extra, 0
    end
    c.used, c.expires = held, 0
  end

  -- Another instance may have a longer lease, so the key's life never shrinks.
  local function keep(key)
    if call('PTTL', key) < leaseMillis then call('PEXPIRE', key, leaseText) end
  end

  local function wait()
    return 0
  end

  local function spend(c)
    local key = KEYS[c.extra]
    call('ZADD', key, leaseEnd, encode('<d', c.mark))
    call('ZREMRANGEBYSCORE', key, '-inf', present)
    keep(key)
    c.used = c.used + 1
    return c.mark
  end

  local function giveBack(c)
    call('ZREM', KEYS[c.extra], encode('<d', c.mark))
  end

  -- Reports whether the permit was still there. It adds none, because a renewal
  -- may arrive after the permit's release.
  local function renew(c)
    local key, permit = KEYS[c.extra], encode('<d', c.mark)
    if type(redis.pcall('ZSCORE', key, permit)) ~= 'string' then return false end
    call('ZADD', key, leaseEnd, permit)
    keep(key)
    return true
  end

  return {look = look, wait = wait, spend = spend, giveBack = giveBack, renew = renew}
end
