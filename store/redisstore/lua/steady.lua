
-- A shortcut for what a busy server mostly sees: many owners who make the same
-- charges, on buckets, fixed windows and quotas that are all the owner has, and
-- that all have room. It makes one string for each owner, not several for each
-- charge, and leaves anything unusual to the functions above.
--
-- steady returns the function that tries one owner, or nil for other charges. That
-- function adds the results and returns their new count, or changes nothing.
local steady
if usesSteady == 1 then
  -- Of the owner being tried: its value, its count of results, the last expiry
  -- before and after, and whether every charge fitted.
  local value, count, was, lasts, fitted

  local function done() fitted = true end

  -- Each returns a function that decides one entry and then the rest, and returns
  -- all their new fields.
  local function bucketAt(at, head, cost, limit, window, step, results, rest)
    return function()
      local found, expires, debt, progress, stamp, rate = decode('<c11ddddd', value, at)
      local gained = (now - stamp) * rate + progress
      if not (found == head and rate == step and stamp <= now and debt >= 1 and gained >= 0 and gained < 2^51) then return end
      progress = gained % window
      debt = debt - (gained - progress) / window
      if debt <= 0 then debt, progress = cost, 0 else debt = debt + cost end
      local owing = debt * window - progress + rate - 1
      if not (debt <= limit and owing < 2^51) then return end
      if expires > was then was = expires end
      expires = now + (owing - owing % rate) / rate
      if expires > lasts then lasts = expires end
      results[count + 1], results[count + 2], results[count + 3], count = debt, 0, expires, count + 3
      return found, expires, debt, progress, now, rate, rest()
    end
  end

  local function periodAt(at, head, cost, limit, _, _, results, rest)
    return function()
      local found, expires, used = decode('<c11dd', value, at)
      used = used + cost
      if not (found == head and expires > now and expires < 2^53 and used >= cost and used <= limit) then return end
      if expires > was then was = expires end
      if expires > lasts then lasts = expires end
      results[count + 1], results[count + 2], results[count + 3], count = used, 0, expires, count + 3
      return found, expires, used, rest()
    end
  end

  -- Returns the function for the charges from cursor on, whose entries start at
  -- the given place; with their format, and where they end.
  local function chain(cursor, at, results)
    local job, role, last, _, _, tag, cost, limit, window, step, _, following = decode(CHARGE, request, cursor)
    if job ~= BUCKET and job ~= FIXED and job ~= QUOTA or role == LOOK or cost <= 0 then return end
    local make, size, fields = periodAt, HEAD + 8, 'c11dd'
    if job == BUCKET then make, size, fields = bucketAt, HEAD + 32, 'c11ddddd' end
    local rest, format, ends = done, '', at + size
    if last == 0 then rest, format, ends = chain(following, at + size, results) end
    if not rest then return end
    return make(at, encode('<Hc9', size, tag), cost, math.min(limit, MAX_USED), window, step, results, rest), fields .. format, ends
  end

  local function encodeIfFitted(...) return fitted and encode(...) end

  function steady(cursor, results)
    local decide, format, ends = chain(cursor, 1, results)
    if not decide then return end
    format = '<' .. format
    return function(owner, resultCount)
      value, count, was, lasts, fitted = edited[owner] or stored[owner], resultCount, 0, 0, false
      local new = value and #value == ends - 1 and encodeIfFitted(format, decide())
      if not new then return end
      edited[owner] = new
      if extended[owner] or lasts - lasts % 1000000 > was then extended[owner] = lasts end
      return count
    end
  end
end
