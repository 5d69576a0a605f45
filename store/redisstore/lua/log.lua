
-- A sliding window; step is the length of a segment. It is a log of records, one
-- for each segment with a charge:
--
--   start  before
--
-- where before is the running total of all units charged earlier, modulo WRAP.
-- Use is then one subtraction, and any unit is found by a search. Charges of 5, 2
-- and 4 in three segments leave befores of 0, 5 and 7, and a total of 11. Once the
-- first has expired, the use is 11 - 5 = 6.
--
-- After the header, the entry has total, first, spilled, and the newest records: its tail.
-- Records are numbered from 0. Those below spilled are in the extra key, and
-- those below first have expired.
local RECORD, WRAP, TAIL_RECORDS = 16, 2^50, 16

-- Returns a function that decides any charge on a log.
local newLogDecider = usesSliding == 1 and function()
  -- The log being decided.
  local log = {extra = 0, total = 0, spilled = 0, count = 0, tail = '', page = '', pageStart = 0}
  -- The records that this script has copied to drop expired ones.
  local copied = 0

  -- Returns the bytes of the records from one number up to another, from the extra key.
  local function readSpilled(from, to)
    local bytes = redis.pcall('GETRANGE', KEYS[log.extra], string.format('%d', from * RECORD), string.format('%d', to * RECORD - 1))
    work = work + 256 + (to - from) * RECORD -- a command takes as long as 256 bytes
    if type(bytes) == 'string' then return bytes end
    damaged = log.extra
    return ''
  end

  -- Returns the start and before of record i, reading the extra key a page at a time.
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

  -- Returns what an algorithm writes: the entry, and a function if its tail moves to the extra key.
  -- That key is rewritten without its expired records once they are half of it,
  -- so each record is copied about once. If the script has copied MAX_COPIED
  -- already, for other logs, that is left to the next time.
  local function pack(tag, expires, total, first, spilled, tail)
    local MAX_COPIED = 16384
    local spill
    if first >= spilled and first > 0 then
      tail, first, spilled = sub(tail, (first - spilled) * RECORD + 1), 0, 0
    end
    if #tail > TAIL_RECORDS * RECORD and log.extra > 0 then
      local key, offset, bytes = KEYS[log.extra], spilled * RECORD, tail
      if first >= spilled or first * 2 >= spilled and copied < MAX_COPIED then
        copied = copied + spilled - first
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
    return encode('<Hc9dddd', HEADER_SIZE + 24 + #tail, tag, expires, total, first, spilled) .. tail, nil, spill
  end

  -- Takes what is owed, by start, out of a run of records, and lowers the later ones'
  -- totals to match. bytes ends with one more record, which gives the total after the
  -- run. It returns the new run, the units taken, and the start of its last record.
  local function deduct(bytes, owed, keepEmpty)
    -- Decoding and encoding many records at once takes a third of the time.
    local CHUNK = 128
    local chunks, taken, newest, count = {}, 0, nil, #bytes / RECORD - 1
    for from = 0, count - 1, CHUNK do
      local size, kept = math.min(CHUNK, count - from), 0
      local numbers = {decode('<' .. string.rep('dd', size + 1), bytes, from * RECORD + 1)}
      for i = 1, 2 * size, 2 do
        local start, before = numbers[i], numbers[i + 1]
        local held, units = (numbers[i + 3] - before) % WRAP, owed[start] or 0
        if units < held or keepEmpty then
          numbers[kept + 1], numbers[kept + 2], kept, newest = start, (before - taken) % WRAP, kept + 2, start
        end
        if units > 0 then taken = taken + (held < units and held or units) end
      end
      chunks[#chunks + 1] = encode('<' .. string.rep('d', kept), unpack(numbers, 1, kept))
    end
    work = work + #bytes
    return table.concat(chunks), taken, newest
  end

  -- Deducts from the records numbered from up to to, in place, and leaves the units in
  -- record to. They are still in use, and Go asks for them to be refunded from there. It
  -- returns those units in place of a use, and that record's start in place of a wait.
  local function moveForward(from, to, owed, expires)
    local bytes = readSpilled(from, to + 1)
    if #bytes < (to + 1 - from) * RECORD then return end
    local records, taken = deduct(bytes, owed, true)
    local key, start, before = KEYS[log.extra], decode('<dd', bytes, #records + 1)
    if not (start > 0 and start < 2^53 and taken <= MAX_USED) then return end
    return taken, start, expires, nil, nil, function()
      call('SETRANGE', key, string.format('%d', from * RECORD), records .. encode('<dd', start, (before - taken) % WRAP))
    end
  end

  -- Refunds units to the segment that starts at mark, if it is still in the window.
  -- The later records' running totals fall too, so they are rewritten into the tail.
  --
  -- With more than NEAR of those it does nothing, and answers OLD_CHARGE. Go then lists
  -- all the old refunds that it has for this log, with the earliest as mark, and they
  -- share one pass. Beyond MAX_PASS records, that takes several scripts.
  local function giveBack(tag, units, mark, listed, listAt, window, first, used, expires)
    local NEAR, MAX_PASS = 256, 10240
    local owed, low = {}, first
    if listed > 0 then
      for at = listAt, listAt + listed * 16 - 1, 16 do
        local start, amount = decode('<dd', request, at)
        owed[start] = amount
      end
    else
      owed[mark], low = units, math.max(first, log.count - NEAR)
      if low > first and record(low) > mark then return used, OLD_CHARGE, expires end
    end
    local from = search(low, mark - 1)
    if from == log.count or listed == 0 and record(from) ~= mark then return used, 0, expires end
    if from + MAX_PASS < log.spilled then return moveForward(from, from + MAX_PASS, owed, expires) end

    local bytes = (from < log.spilled and readSpilled(from, log.spilled) or '') .. sub(log.tail, math.max(from - log.spilled, 0) * RECORD + 1)
    if #bytes < (log.count - from) * RECORD then return end
    local records, taken, newest = deduct(bytes .. encode('<dd', 0, log.total), owed)
    if taken == 0 then return used, 0, expires end
    if taken >= used then return 0, 0, 0, '' end
    if not newest then
      -- The log now ends with the last record that holds anything. moveForward leaves empty ones.
      local _, before = record(from)
      from = search(first, nil, (log.total - before) % WRAP)
      newest = record(from - 1)
    end
    expires = newest + window
    if not (expires > now and expires < 2^53) then return 0, 0, 0, '' end
    records = sub(log.tail, 1, math.max(from - log.spilled, 0) * RECORD) .. records
    return used - taken, 0, expires, pack(tag, expires, (log.total - taken) % WRAP, first, math.min(log.spilled, from), records)
  end

  local function decide(charge, value, at, size, expires, writing, extra, listAt)
    local tag, limit, listed, cost, window, step, mark = unpack(charge, TAG, MARK)
    local MAX_TAIL, MAX_RECORDS = 1024, 2^18
    local used, total, first, spilled, tail = 0, 0, 0, 0, ''
    log.extra = extra
    if expires > 0 then
      local tailSize = size - HEADER_SIZE - 24
      if tailSize < 0 or tailSize > MAX_TAIL or tailSize % RECORD ~= 0 then return end
      total, first, spilled = decode('<ddd', value, at + HEADER_SIZE)
      -- Numbers that this script could not have written, NaN among them, are damage.
      if not (total >= 0 and total < WRAP and first >= 0 and first <= spilled and first % 1 == 0
          and spilled < MAX_RECORDS and spilled % 1 == 0 and (spilled == 0 or extra > 0)) then return end
      tail = sub(value, at + size - tailSize, at + size - 1)
      log.total, log.spilled, log.count, log.tail, log.pageStart = total, spilled, spilled + tailSize / RECORD, tail, MAX_RECORDS

      local start, before = record(first)
      if start <= now - window then
        first = search(first + 1, now - window)
        if first >= log.count then return decide(charge, value, at, size, 0, writing, extra, listAt) end
        start, before = record(first)
      end
      used = (total - before) % WRAP
      if used > MAX_USED then return end
    end
    if cost > 0 and used + cost > limit then
      if cost > limit then return used, NEVER, expires end
      -- The cost fits once the records that are left hold at most limit - cost units.
      local lastToGo = record(search(first + 1, nil, limit - cost) - 1)
      return used, math.max(lastToGo + window - now, 1), expires -- a damaged log may be out of order
    end
    -- A look, a cost of 0 and a refund to an unused counter change nothing.
    if not writing or cost == 0 or cost < 0 and expires == 0 then return used, 0, expires end
    if cost < 0 then return giveBack(tag, -cost, mark, listed, listAt, window, first, used, expires) end

    -- The charge goes to the newest segment, or opens one if that has ended.
    local age = now - (expires - window)
    if expires == 0 or age >= step then
      local start = expires == 0 and now or now - age % step
      tail, expires = tail .. encode('<dd', start, total), start + window
    end
    if used + cost > MAX_USED then cost = MAX_USED - used end
    return used + cost, 0, expires, pack(tag, expires, (total + cost) % WRAP, first, spilled, tail)
  end
  return decide
end
