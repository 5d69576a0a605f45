-- A token bucket. The entry goes on: debt, progress, stamp, rate. At stamp it
-- owed debt - progress/window units, and that falls by rate per window.
local function bucket()
  local SIZE = HEAD + 32
  local MAX_WAIT = 100 * 365 * 86400 * 1000000

  -- Returns what rounding took from the product a*b (Dekker's method).
  local function roundedAway(a, b)
    local x, y = a * (2^27 + 1), b * (2^27 + 1)
    local aHigh, bHigh = x - (x - a), y - (y - b)
    local aLow, bLow = a - aHigh, b - bHigh
    return aHigh * bHigh - a * b + aHigh * bLow + aLow * bHigh + aLow * bLow
  end

  -- Returns the exact quotient and remainder of (a*b + c) / d, where c and d are
  -- below 2^49. A quotient too large to matter saturates.
  local function mulAddDiv(a, b, c, d)
    local guess, rest = 0, a * b + c
    if rest >= 2^52 then
      guess = math.floor(a * b / d)
      if guess >= 2^52 then return 2^52, 0 end
      rest = (a * b - guess * d) + (roundedAway(a, b) - roundedAway(guess, d)) + c
    end
    local remainder = rest % d
    return guess + (rest - remainder) / d, remainder
  end

  local function timeToRecover(units, progress, rate, period)
    local time = mulAddDiv(units - 1, period, period - progress + rate - 1, rate)
    return time < MAX_WAIT and time or MAX_WAIT
  end

  -- Leaves the debt as of c.stamp, which is now unless the clock has gone back.
  local function look(c)
    local value, at, size = find(c.owner, c.tag)
    c.value, c.at, c.size = value, at, size
    if at and size >= SIZE then
      local expires, debt, progress, stamp, rate = decode('<ddddd', value, at + 11)
      if debt >= 1 and debt <= MAX_USED and progress >= 0 and progress < c.window
          and stamp >= 0 and stamp < expires and rate >= 1 and rate <= MAX_USED then
        if now > stamp then
          local recovered
          recovered, progress = mulAddDiv(now - stamp, rate, progress, c.window)
          debt, stamp = debt - recovered, now
          if debt <= 0 then debt, progress = 0, 0 end
        end
        c.used, c.expires, c.progress, c.stamp, c.rate = debt, expires, progress, stamp, rate
        return
      end
    end
    if at then discard(c) end
    c.used, c.expires, c.progress, c.stamp = 0, 0, 0, now
  end

  local function save(c, debt, progress, rate)
    local stamp = c.stamp
    local expires = stamp + timeToRecover(debt, progress, rate, c.window)
    c.used = debt
    put(c, encode('<Hc9ddddd', SIZE, c.tag, expires, debt, progress, stamp, rate), expires)
    return expires
  end

  local function wait(c)
    local fitsAt = c.stamp + timeToRecover(c.used + c.cost - c.limit, c.progress, c.rate, c.window)
    return (fitsAt < c.expires and fitsAt or c.expires) - now
  end

  local function spend(c)
    local debt = c.used + c.cost
    return save(c, debt < MAX_USED and debt or MAX_USED, c.progress, c.step)
  end

  -- c.mark is when the bucket would have been full again. What has been refilled
  -- since is not returned: it would pay for later requests.
  local function giveBack(c)
    if c.expires == 0 then return end
    local debt, progress = c.used, c.progress
    if c.mark > c.stamp then
      local whole, part = mulAddDiv(c.mark - c.stamp, c.rate, 0, c.window)
      if whole >= -c.cost then whole, part = -c.cost, 0 end
      debt, progress = debt - whole, progress + part
      if progress >= c.window then debt, progress = debt - 1, progress - c.window end
    end
    if debt <= 0 then
      put(c, '', 0)
    else
      save(c, debt, progress, c.rate)
    end
  end

  return {look = look, wait = wait, spend = spend, giveBack = giveBack}
end
