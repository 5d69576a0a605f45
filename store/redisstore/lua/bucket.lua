
-- A token bucket; step is its refill. The entry goes on: debt, progress, stamp,
-- rate. At stamp it owed debt - progress/window, which falls by rate per window.
local bucket
if usesBucket == 1 then
  -- Returns the exact quotient and remainder of (a*b + c) / d, where c and d are
  -- below 2^49. A quotient too large to matter saturates.
  local function mulAddDiv(a, b, c, d)
    local guess, rest = 0, a * b + c
    if rest >= 2^52 then
      guess = math.floor(a * b / d)
      if guess >= 2^52 then return 2^52, 0 end
      -- Returns what rounding took from the product x*y (Dekker's method).
      local function roundedAway(x, y)
        local xWide, yWide = x * (2^27 + 1), y * (2^27 + 1)
        local xHigh, yHigh = xWide - (xWide - x), yWide - (yWide - y)
        local xLow, yLow = x - xHigh, y - yHigh
        return xHigh * yHigh - x * y + xHigh * yLow + xLow * yHigh + xLow * yLow
      end
      rest = (a * b - guess * d) + (roundedAway(a, b) - roundedAway(guess, d)) + c
    end
    local remainder = rest % d
    return guess + (rest - remainder) / d, remainder
  end

  local function timeToRecover(units, progress, rate, window)
    local MAX_WAIT = 100 * 365 * 86400 * 1000000
    local time = mulAddDiv(units - 1, window, window - progress + rate - 1, rate)
    return time < MAX_WAIT and time or MAX_WAIT
  end

  function bucket(value, at, size, expires, tag, cost, limit, window, step, mark, _, writing)
    local debt, progress, stamp, rate = 0, 0, now, step
    if expires > 0 then
      if size < HEAD + 32 then return end
      debt, progress, stamp, rate = decode('<dddd', value, at + HEAD)
      if not (debt >= 1 and debt <= MAX_USED and progress >= 0 and progress < window
          and stamp >= 0 and stamp < expires and rate >= 1 and rate <= MAX_USED) then return end
      -- The stamp stays where it is if the clock has gone back.
      if now > stamp then
        local recovered
        recovered, progress = mulAddDiv(now - stamp, rate, progress, window)
        debt, stamp = debt - recovered, now
        if debt <= 0 then debt, progress = 0, 0 end
      end
    end
    if cost > 0 and debt + cost > limit then
      if cost > limit then return debt, NEVER, expires end
      return debt, math.min(stamp + timeToRecover(debt + cost - limit, progress, rate, window), expires) - now, expires
    end
    if not writing or cost == 0 or cost < 0 and expires == 0 then return debt, 0, expires end

    if cost > 0 then
      debt, rate = debt + cost < MAX_USED and debt + cost or MAX_USED, step
    elseif mark > stamp then
      -- mark is when the bucket would have been full again. What has been
      -- refilled since is not returned: it would pay for later requests.
      local whole, part = mulAddDiv(mark - stamp, rate, 0, window)
      if whole >= -cost then whole, part = -cost, 0 end
      debt, progress = debt - whole, progress + part
      if progress >= window then debt, progress = debt - 1, progress - window end
    end
    if debt <= 0 then return 0, 0, 0, '' end
    expires = stamp + timeToRecover(debt, progress, rate, window)
    return debt, 0, expires, encode('<Hc9ddddd', HEAD + 32, tag, expires, debt, progress, stamp, rate)
  end
end
