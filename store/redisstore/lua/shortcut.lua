
-- A shortcut for a group of operations with one owner each, whose charges are on buckets,
-- fixed windows and unrecorded quotas that are all the owner has, and that all have
-- room. It makes one string for each owner, not one for each charge, and leaves anything
-- unusual to main.lua.
--
-- prepareShortcut takes a group's charges, and returns a function that tries them on
-- one owner's value, or nil if they are not of these kinds. That function adds the results,
-- and returns the new value and its last expiry before and after; or else it returns false.
local prepareShortcut
if usesShortcut == 1 then
  -- Of the owner being tried: its value, its count of results, the last expiry
  -- before and after, and whether every charge fitted.
  local value, count, oldLastExpiry, newLastExpiry, fitted

  local function done() fitted = true end

  -- bucketAt and periodAt each return a function for the entry at a position. It
  -- spends the charge, calls decideRest for the later entries, and returns all their
  -- new fields. It gives up if the entry is not the expected one, or has no room.
  --
  -- The arithmetic is that of bucket.lua, for products below 2^51, which are exact.
  -- gained and owing are in parts of a unit, of which window make a whole one.
  local function bucketAt(at, header, cost, limit, window, step, results, decideRest)
    return function()
      local found, expires, debt, progress, stamp, rate = decode('<c11ddddd', value, at)
      local gained = (now - stamp) * rate + progress
      -- A changed refill, or a clock that has gone back, is left to bucket.lua.
      if not (found == header and rate == step and stamp <= now and debt >= 1 and gained >= 0 and gained < 2^51) then return end
      progress = gained % window
      debt = debt - (gained - progress) / window
      if debt <= 0 then debt, progress = cost, 0 else debt = debt + cost end
      local owing = debt * window - progress + rate - 1
      if not (debt <= limit and owing < 2^51) then return end
      if expires > oldLastExpiry then oldLastExpiry = expires end
      expires = now + (owing - owing % rate) / rate
      if expires > newLastExpiry then newLastExpiry = expires end
      results[count + 1], results[count + 2], count = debt, expires, count + 2
      return found, expires, debt, progress, now, rate, decideRest()
    end
  end

  local function periodAt(at, header, cost, limit, _, _, results, decideRest)
    return function()
      local found, expires, used = decode('<c11dd', value, at)
      used = used + cost
      if not (found == header and expires > now and expires < 2^53 and used >= cost and used <= limit) then return end
      if expires > oldLastExpiry then oldLastExpiry = expires end
      if expires > newLastExpiry then newLastExpiry = expires end
      results[count + 1], results[count + 2], count = used, expires, count + 2
      return found, expires, used, decideRest()
    end
  end

  -- Links the functions for the charges from number i on, whose entries are expected
  -- in the same order from position at. It returns the first function, the format
  -- of the entries, and the position after them.
  local function chain(charges, i, at, results)
    local BUCKET, FIXED, QUOTA = 6, 8, 10
    local _, job, role, last, _, tag, limit, epoch, cost, window, step = unpack(charges[i])
    if job ~= BUCKET and job ~= FIXED and job ~= QUOTA or role >= LOOK or cost <= 0 or epoch ~= 0 then return end
    local make, size, fields = periodAt, HEADER_SIZE + 8, 'c11dd'
    if job == BUCKET then make, size, fields = bucketAt, HEADER_SIZE + 32, 'c11ddddd' end
    local decideRest, format, ends = done, '', at + size
    if last == 0 then decideRest, format, ends = chain(charges, i + 1, at + size, results) end
    if not decideRest then return end
    return make(at, encode('<Hc9', size, tag), cost, math.min(limit, MAX_USED), window, step, results, decideRest), fields .. format, ends
  end

  local function encodeIfFitted(...) return fitted and encode(...) end

  function prepareShortcut(charges, results)
    local decide, format, ends = chain(charges, 1, 1, results)
    if not decide then return end
    format = '<' .. format
    return function(stored, resultCount)
      value, count, oldLastExpiry, newLastExpiry, fitted = stored, resultCount, 0, 0, false
      return stored and #stored == ends - 1 and encodeIfFitted(format, decide()), oldLastExpiry, newLastExpiry
    end
  end
end
