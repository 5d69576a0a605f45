
-- A token bucket; step is its refill. After the header, its entry has debt,
-- progress, stamp and rate. At the time stamp the bucket was short of
-- debt - progress/window units, and that falls by rate in each window. So with a
-- window of 1000, a debt of 3 and a progress of 250, it is 2.75 units short.
local bucket
if usesBucket == 1 then
  -- Returns the exact quotient and remainder of (a*b + c) / d, where c and d are
  -- below 2^49. A quotient too large to matter saturates.
  local function mulAddDiv(a, b, c, d)
    local guess, rest = 0, a * b + c
    if rest >= 2^52 then
      -- a*b may have been rounded. Guess the quotient, and work out exactly what is
      -- left over, which is small enough to divide.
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

  -- Returns the time until the given units have come back, of which the first has
  -- some progress: (units*window - progress) / rate, rounded up, at most 100 years.
  local function timeToRecover(units, progress, rate, window)
    local MAX_WAIT = 100 * 365 * 86400 * 1000000
    local owing = units * window
    if owing < 2^51 then
      owing = owing - progress + rate - 1
      return (owing - owing % rate) / rate
    end
    local time = mulAddDiv(units - 1, window, window - progress + rate - 1, rate)
    return time < MAX_WAIT and time or MAX_WAIT
  end

  function bucket(charge, value, at, size, expires, writing)
    local cost, window, debt, progress, stamp, rate = charge[COST], charge[WINDOW], 0, 0, now, charge[STEP]
    if expires > 0 then
      if size < HEADER_SIZE + 32 then return end
      debt, progress, stamp, rate = decode('<dddd', value, at + HEADER_SIZE)
      -- Numbers that this script could not have written, NaN among them, are damage.
      if not (debt >= 1 and debt <= MAX_USED and progress >= 0 and progress < window
          and stamp >= 0 and stamp < expires and rate >= 1 and rate <= MAX_USED) then return end
      -- The stamp stays where it is if the clock has gone back.
      if now > stamp then
        -- In parts of a unit, of which window make a whole one.
        local gained = (now - stamp) * rate + progress
        if gained < 2^52 then
          progress = gained % window
          debt = debt - (gained - progress) / window
        else
          gained, progress = mulAddDiv(now - stamp, rate, progress, window)
          debt = debt - gained
        end
        stamp = now
        if debt <= 0 then debt, progress = 0, 0 end
      end
    end
    if cost > 0 then
      if debt + cost > charge[LIMIT] then
        if cost > charge[LIMIT] then return debt, NEVER, expires end
        return debt, math.min(stamp + timeToRecover(debt + cost - charge[LIMIT], progress, rate, window), expires) - now, expires
      end
      if not writing then return debt, 0, expires end
      debt, rate = debt + cost, charge[STEP]
      if debt > MAX_USED then debt = MAX_USED end
    elseif not writing or cost == 0 or expires == 0 then
      -- A look, a cost of 0 and a refund to an unused counter change nothing.
      return debt, 0, expires
    elseif charge[MARK] > stamp then
      -- The mark is when the bucket would have been full again. What has been
      -- refilled since is not returned: it would pay for later requests.
      local whole, part = mulAddDiv(charge[MARK] - stamp, rate, 0, window)
      if whole >= -cost then whole, part = -cost, 0 end
      debt, progress = debt - whole, progress + part
      if progress >= window then debt, progress = debt - 1, progress - window end
    end
    if debt <= 0 then return 0, 0, 0, '' end
    expires = stamp + timeToRecover(debt, progress, rate, window)
    return debt, 0, expires, encode('<Hc9ddddd', HEADER_SIZE + 32, charge[TAG], expires, debt, progress, stamp, rate)
  end
end
