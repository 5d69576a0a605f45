-- The script of the first release, which must be able to work on the same keys. Never edit it.
-- The script is the files of this directory joined in the order that script.go
-- gives. It mirrors internal/count decision for decision. Times are
-- microseconds, and numbers are little-endian doubles that hold integers.
--
-- Redis runs all of it on every call, and tables and closures are most of what
-- that costs. So state travels in arguments, and an algorithm's functions are
-- made only if the request uses it.
--
-- This file keeps the owners' values: read with one MGET, edited as strings,
-- and written once at the end. A value is a run of entries, each of which starts
--
--   size (2 bytes)  kind (1)  rule ID (8)  expires (8)
--
-- Kind and rule ID together are its tag. Entries of unknown kinds are kept.

local call, encode, decode, sub = redis.call, struct.pack, struct.unpack, string.sub

local HEAD, MAX_USED = 19, 999999999999999
-- Waits that are not times. A charge that fits has a wait of 0.
local NEVER, BUSY, UNTIMELY = -1, -2, -3

local BUCKET, FIXED, QUOTA, RESET = 1, 3, 5, 8
local SHADOW, LOOK = 1, 2
local CHARGE = '<BBBHHc9ddddd'

local request = ARGV[1]
local ownerCount, usesBucket, usesSliding, usesPermits, usesUsage, usesSteady, setTime, lease, cursor = decode('<HBBBBBdd', request)

local clock = call('TIME')
local realNow = clock[1] * 1000000 + clock[2]
local now = setTime > 0 and setTime or realNow

local stored = call('MGET', unpack(KEYS, 1, ownerCount))
-- By owner: the new value, and whether the key must now last longer: true, or the
-- value's last expiry if that is known.
local edited, extended = {false}, {false}
-- The index in KEYS of a key that held something which this script never wrote.
local damaged = 0

-- Returns the position, size and expiry of the first entry from at on that has
-- the tag, or any if that is nil. Without one it returns the place for it, and no
-- expiry: the end of the value, or the part that cannot be read.
local function find(value, tag, at)
  local length = #value
  while length - at + 1 >= HEAD do
    local size, found, expires = decode('<Hc9d', value, at)
    if size < HEAD or at + size - 1 > length or not (expires >= 1 and expires < 2^53) then break end
    if found == tag or not tag then return at, size, expires end
    at = at + size
  end
  return at, length - at + 1
end

-- Returns the seconds for which to keep a key that matters until the given time.
-- It lasts out that whole second, so a write within it need not set an expiry.
local function lifetime(expires)
  local seconds = (expires - expires % 1000000 - now + now % 1000000) / 1000000 + 1
  -- A test's time may stand still while keys age.
  return string.format('%d', setTime > 0 and seconds + 3600 or seconds)
end

-- Writes a value whose key must last longer, without its expired entries.
local function saveExtended(key, value)
  local at, last = 1, 0
  while at <= #value do
    local _, size, expires = find(value, nil, at)
    if expires and expires > now then
      at = at + size
      if expires > last then last = expires end
    else
      value = sub(value, 1, at - 1) .. sub(value, at + size)
    end
  end
  if last > 0 then
    call('SETEX', key, lifetime(last), value)
  else
    call('DEL', key)
  end
end

-- Each algorithm is one function that decides one charge. It is given
--
--   value, at, size, expires   the counter's entry; expires is 0 if it is unused
--   tag, cost, limit, window, step, mark, extra   the charge, as in wire.go
--   writing                    false if it may only look
--
-- A negative cost is given back to where mark says. It returns the use, the wait
-- and the expiry, or nothing if the entry's numbers are impossible. To write, it
-- also returns the new entry ('' for none) and perhaps a function that writes
-- the extra key. Both are dropped if another charge refuses the request.

-- A fixed window, or a quota's period. The entry goes on: used.
--
-- A quota is sent the boundaries of two periods in a row, as mark, window and
-- step, since only Go knows the calendar. A fixed window has a step of 0, or of
-- -1 to undo the charge that opened it.
local function period(value, at, size, expires, tag, cost, limit, window, step, mark, _, writing)
  local used = 0
  if expires > 0 then
    if size < HEAD + 8 then return end
    used = decode('<d', value, at + HEAD)
    if not (used >= 0 and used <= MAX_USED) then return end
  end
  if cost > 0 then
    if used + cost > limit then return used, cost > limit and NEVER or expires - now, expires end
    if expires == 0 and step > 0 and (now < mark or now >= step) then return 0, UNTIMELY, 0 end
  end
  if not writing or cost == 0 or cost < 0 and (expires == 0 or mark ~= expires) then return used, 0, expires end

  if expires == 0 then
    expires = step <= 0 and now + window or now < window and window or step
  end
  used = used + cost
  if used <= 0 and step < 0 then return 0, 0, 0, '' end
  used = used < 0 and 0 or used > MAX_USED and MAX_USED or used
  return used, 0, expires, encode('<Hc9dd', HEAD + 8, tag, expires, used)
end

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

-- A sliding window; step is the length of a segment. It is a log of records, one
-- for each segment with a charge:
--
--   start  before
--
-- where before is the running total of all units charged earlier, modulo WRAP.
-- Use is then one subtraction, and any unit is found by a search.
--
-- The entry goes on: total, first, spilled, and the newest records, its tail.
-- Records are numbered from 0. Those below spilled are in the extra key, and
-- those below first have expired.
local sliding
if usesSliding == 1 then
  local RECORD, WRAP = 16, 2^50

  -- The log being decided.
  local log = {extra = 0, total = 0, spilled = 0, count = 0, tail = '', page = '', pageStart = 0}

  local function readSpilled(from, to)
    local bytes = redis.pcall('GETRANGE', KEYS[log.extra], string.format('%d', from * RECORD), string.format('%d', to * RECORD - 1))
    if type(bytes) == 'string' then return bytes end
    damaged = log.extra
    return ''
  end

  -- A record that is gone, as when its key was evicted, reads as long expired.
  local function record(i)
    local PAGE_RECORDS = 8
    local bytes, at = log.tail, (i - log.spilled) * RECORD
    if at < 0 then
      if i < log.pageStart or i >= log.pageStart + PAGE_RECORDS then
        log.page, log.pageStart = readSpilled(i, i + PAGE_RECORDS), i
      end
      bytes, at = log.page, (i - log.pageStart) * RECORD
    end
    if at + RECORD <= #bytes then
      local start, before = decode('<dd', bytes, at + 1)
      if start >= 0 and start < 2^53 and before >= 0 and before < WRAP then return start, before end
    end
    return 0, log.total
  end

  -- Returns the first record from low on that starts after the time, or has at
  -- most the given units from it on; or log.count. Steps double until they pass
  -- it, because it is nearly always close.
  local function search(low, time, units)
    local high, stride = log.count, 1
    while low < high do
      local i = stride and math.min(low + stride - 1, high - 1) or math.floor((low + high) / 2)
      local start, before = record(i)
      if time and start > time or units and (log.total - before) % WRAP <= units then
        high, stride = i, nil
      else
        low, stride = i + 1, stride and stride * 2
      end
    end
    return low
  end

  -- Returns the entry, and a function to call if its tail moves to the extra key.
  -- That key is rewritten without its expired records once they are half of it,
  -- so each record is copied about once.
  local function pack(tag, expires, total, first, spilled, tail)
    local TAIL_RECORDS, spill = 16, nil
    if first >= spilled and first > 0 then
      tail, first, spilled = sub(tail, (first - spilled) * RECORD + 1), 0, 0
    end
    if #tail > TAIL_RECORDS * RECORD and log.extra > 0 then
      local key, offset, bytes = KEYS[log.extra], spilled * RECORD, tail
      if first * 2 >= spilled then
        local live = first < spilled and readSpilled(first, spilled) or ''
        first, offset, bytes = 0, 0, sub(live, 1, #live - #live % RECORD) .. tail
      end
      spilled, tail = (offset + #bytes) / RECORD, ''
      function spill()
        if offset == 0 then return call('SETEX', key, lifetime(expires), bytes) end
        call('SETRANGE', key, string.format('%d', offset), bytes)
        call('EXPIRE', key, lifetime(expires))
      end
    end
    return encode('<Hc9dddd', HEAD + 24 + #tail, tag, expires, total, first, spilled) .. tail, spill
  end

  -- Rewrites the running totals from the charged record on, into the tail.
  local function giveBack(tag, units, mark, window, first, used, expires)
    local charged = search(first, mark - 1)
    local newest, before = record(charged)
    if charged == log.count or newest ~= mark then return used, 0, expires end
    local _, after = record(charged + 1)
    local held = (after - before) % WRAP
    units = math.min(units, held)

    local records = {sub(log.tail, 1, math.max(charged - log.spilled, 0) * RECORD)}
    if units < held then
      records[2] = encode('<dd', newest, before)
    elseif charged > first then
      newest = record(charged - 1)
    end
    for i = charged + 1, log.count - 1 do
      newest, before = record(i)
      records[#records + 1] = encode('<dd', newest, (before - units) % WRAP)
    end
    expires = newest + window
    if units >= used or expires <= now then return 0, 0, 0, '' end
    return used - units, 0, expires,
      pack(tag, expires, (log.total - units) % WRAP, first, math.min(log.spilled, charged), table.concat(records))
  end

  function sliding(value, at, size, expires, tag, cost, limit, window, step, mark, extra, writing)
    local MAX_TAIL, MAX_RECORDS = 1024, 2^18
    local used, total, first, spilled, tail = 0, 0, 0, 0, ''
    log.extra = extra
    if expires > 0 then
      local tailSize = size - HEAD - 24
      if tailSize < 0 or tailSize > MAX_TAIL or tailSize % RECORD ~= 0 then return end
      total, first, spilled = decode('<ddd', value, at + HEAD)
      if not (total >= 0 and total < WRAP and first >= 0 and first <= spilled and first % 1 == 0
          and spilled < MAX_RECORDS and spilled % 1 == 0 and (spilled == 0 or extra > 0)) then return end
      tail = sub(value, at + size - tailSize, at + size - 1)
      log.total, log.spilled, log.count, log.tail, log.pageStart = total, spilled, spilled + tailSize / RECORD, tail, MAX_RECORDS

      local start, before = record(first)
      if start <= now - window then
        first = search(first + 1, now - window)
        if first >= log.count then return sliding(value, at, size, 0, tag, cost, limit, window, step, mark, extra, writing) end
        start, before = record(first)
      end
      used = (total - before) % WRAP
      if used > MAX_USED then return end
    end
    if cost > 0 and used + cost > limit then
      if cost > limit then return used, NEVER, expires end
      local lastToGo = record(search(first + 1, nil, limit - cost) - 1)
      return used, math.max(lastToGo + window - now, 1), expires -- a damaged log may be out of order
    end
    if not writing or cost == 0 or cost < 0 and expires == 0 then return used, 0, expires end
    if cost < 0 then return giveBack(tag, -cost, mark, window, first, used, expires) end

    local age = now - (expires - window)
    if expires == 0 or age >= step then
      local start = expires == 0 and now or now - age % step
      tail, expires = tail .. encode('<dd', start, total), start + window
    end
    if used + cost > MAX_USED then cost = MAX_USED - used end
    return used + cost, 0, expires, pack(tag, expires, (total + cost) % WRAP, first, spilled, tail)
  end
end

-- A concurrency limit has no entry. Its extra key is a sorted set of permits,
-- scored by the millisecond at which each one's lease ends. mark is the permit,
-- and is returned in place of an expiry.
local permits, renew
if usesPermits == 1 then
  local nowMillis, leaseMillis = math.floor(realNow / 1000), math.ceil(lease / 1000)
  local present = string.format('%.0f', nowMillis)

  local function hold(key, permit)
    call('ZADD', key, string.format('%.0f', nowMillis + leaseMillis), permit)
    -- Another instance may have a longer lease, so the key's life never shrinks.
    if call('PTTL', key) < leaseMillis then call('PEXPIRE', key, string.format('%d', leaseMillis)) end
  end

  function permits(_, _, _, _, _, cost, limit, _, _, mark, extra, writing)
    local key = KEYS[extra]
    local held = redis.pcall('ZCOUNT', key, '(' .. present, '+inf')
    if type(held) ~= 'number' then
      call('DEL', key)
      damaged, held = extra, call('ZCOUNT', key, '(' .. present, '+inf')
    end
    if cost < 0 then
      local permit = encode('<d', mark)
      local leaseEnd = call('ZSCORE', key, permit)
      call('ZREM', key, permit)
      if leaseEnd and tonumber(leaseEnd) > nowMillis then held = held - 1 end
    end
    if cost > 0 and held + cost > limit then return held, cost > limit and NEVER or BUSY, 0 end
    if not writing or cost <= 0 then return held, 0, 0 end
    return held + 1, 0, mark, nil, function()
      hold(key, encode('<d', mark))
      call('ZREMRANGEBYSCORE', key, '-inf', present)
    end
  end

  -- Returns a use of 1 if the permit was still there. It adds none, because a
  -- renewal may arrive after the permit's release.
  function renew(_, _, _, _, _, _, _, _, _, mark, extra)
    local key, permit = KEYS[extra], encode('<d', mark)
    if type(redis.pcall('ZSCORE', key, permit)) ~= 'string' then return 0, 0, 0 end
    hold(key, permit)
    return 1, 0, 0
  end
end

-- Raising a quota to its recorded total, and resetting an owner. A reset leaves
-- one entry, of kind 128 and rule ID 0, which goes on: its generation as an int64.
-- That is too wide for a double, so it comes in halves, as step and mark.
local raise, reset
if usesUsage == 1 then
  -- Returns a number whose sign says how a generation compares with that of the
  -- owner's last reset. Any generation is later than none.
  local function sinceReset(value, high, low)
    local at, size, expires = find(value, '\128\0\0\0\0\0\0\0\0', 1)
    if not expires or expires <= now or size < HEAD + 8 then return 1 end
    local lastLow, lastHigh = decode('<I4i4', value, at + HEAD)
    return high ~= lastHigh and high - lastHigh or low - lastLow
  end

  function raise(value, at, size, expires, tag, total, _, periodEnd, high, low)
    if periodEnd <= now or sinceReset(value, high, low) < 0 then return 0, 0, 0 end
    local used = period(value, at, size, expires, tag, 0)
    if not used then return end
    used = math.min(math.max(used, total), MAX_USED)
    return used, 0, periodEnd, encode('<Hc9dd', HEAD + 8, tag, periodEnd, used)
  end

  function reset(value, _, _, _, tag, _, _, memory, high, low)
    if sinceReset(value, high, low) <= 0 then return 0, 0, 0 end
    return 0, 0, now + memory, encode('<Hc9dI4i4', HEAD + 8, tag, now + memory, low, high)
  end
end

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

-- Runs the request's operations in order, each as if it were alone. Charges are
-- spent as they come. If one then refuses, the operation is rolled back and run
-- again to look. wire.go has the format of the request and of the reply.

local jobs = {bucket, sliding, period, permits, period, renew, raise, reset}

local results, resultCount = {now, 0, 0, 0, 0}, 2
-- Pairs of an owner and what was in edited before this operation changed it.
local undo

-- Of the group being run: its operations that are left, their charges and their shortcut.
local left, firstCharge, shortcut = 0, 0, nil

while cursor <= #request do
  if left == 0 then
    local size, tryShortcut
    left, size, tryShortcut, firstCharge = decode('<HHB', request, cursor)
    cursor, shortcut = firstCharge + size, tryShortcut == 1 and steady(firstCharge, results)
  end
  local alias
  left, alias, cursor = left - 1, decode('<H', request, cursor)
  local newCount = shortcut and shortcut(alias, resultCount)
  if newCount then
    resultCount = newCount
  else
    local charge, firstResult = firstCharge, resultCount
    local writing, undoCount, commits = true, 0, nil
    repeat
      local job, role, last, owner, extra, tag, cost, limit, window, step, mark, following = decode(CHARGE, request, charge)
      charge, owner = following, alias > 0 and alias or owner
      if extra > 0 then extra = ownerCount + extra end

      local value = edited[owner] or stored[owner] or ''
      local at, size, was = find(value, tag, 1)
      if not was then
        was = 0
        if size > 0 then damaged = owner end
      end

      local decide, mayWrite = jobs[job], writing and role ~= LOOK
      local used, wait, expires, entry, commit =
        decide(value, at, size, was > now and was or 0, tag, cost, limit, window, step, mark, extra, mayWrite)
      if not used then
        damaged, was = owner, 0
        used, wait, expires, entry, commit = decide(value, at, size, 0, tag, cost, limit, window, step, mark, extra, mayWrite)
      end
      results[resultCount + 1], results[resultCount + 2], results[resultCount + 3] = used, wait, expires
      resultCount = resultCount + 3

      if entry then
        if last == 0 then
          undo = undo or {false, false, false, false}
          undo[undoCount + 1], undo[undoCount + 2] = owner, edited[owner] or false
          undoCount = undoCount + 2
        end
        if size < #value and job ~= RESET then
          entry = sub(value, 1, at - 1) .. entry .. sub(value, at + size)
        end
        edited[owner] = entry
        if extended[owner] or expires - expires % 1000000 > was or expires == 0 then extended[owner] = true end
      end
      if commit then
        commits = commits or {}
        commits[#commits + 1] = commit
      end

      if writing and wait ~= 0 and (role ~= SHADOW or wait == UNTIMELY) then
        writing = false
        if undoCount > 0 or commits then
          for i = undoCount, 2, -2 do edited[undo[i - 1]] = undo[i] end
          charge, resultCount, commits, last = firstCharge, firstResult, nil, 0
        end
      end
    until last == 1
    if commits then
      for i = 1, #commits do commits[i]() end
    end
  end
end

for owner = 1, ownerCount do
  local value = edited[owner]
  if value and extended[owner] == true then
    saveExtended(KEYS[owner], value)
  elseif value and extended[owner] then
    call('SETEX', KEYS[owner], lifetime(extended[owner]), value)
  elseif value and #value >= #stored[owner] then
    call('SETRANGE', KEYS[owner], '0', value) -- the cheapest write
  elseif value then
    call('SET', KEYS[owner], value, 'KEEPTTL')
  end
end

results[2] = damaged
return encode(resultCount == 5 and '<ddddd' or '<' .. string.rep('d', resultCount), unpack(results, 1, resultCount))
