-- A sliding window. It is a log of records, one for each segment with a charge:
--
--   start  before
--
-- where before is the running total of all units charged earlier, modulo WRAP.
-- Use is then one subtraction, and any unit is found by a search.
--
-- The entry goes on: total, first, spilled, and the newest records, its tail.
-- Records are numbered from 0. Those below spilled are in the log's own key, and
-- those below first have expired.
local function sliding()
  local SIZE, RECORD = HEAD + 24, 16
  local TAIL_RECORDS, PAGE_RECORDS, MAX_RECORDS = 16, 8, 2^18
  local WRAP = 2^50

  local function readLog(c, from, to)
    local bytes = redis.pcall('GETRANGE', KEYS[c.extra], format('%d', from * RECORD), format('%d', to * RECORD - 1))
    if type(bytes) == 'string' then return bytes end
    damaged = c.extra
    return ''
  end

  -- A record that is gone, as when its key was evicted, reads as long expired.
  local function record(c, i)
    local bytes, at = c.tail, (i - c.spilled) * RECORD
    if at < 0 then
      if i < c.pageStart or i >= c.pageStart + PAGE_RECORDS then
        c.page, c.pageStart = readLog(c, i, i + PAGE_RECORDS), i
      end
      bytes, at = c.page, (i - c.pageStart) * RECORD
    end
    if at + RECORD <= #bytes then
      local start, before = decode('<dd', bytes, at + 1)
      if start >= 0 and start < MAX_TIME and before >= 0 and before < WRAP then
        return start, before
      end
    end
    return 0, c.total
  end

  local function startsAfter(c, i, time)
    return record(c, i) > time
  end

  local function followsUnit(c, i, unit)
    local _, before = record(c, i)
    return (before - c.total + c.used) % WRAP >= unit
  end

  -- Returns the first record from low on that passes the test, or c.count. Its
  -- steps double, because the answer is nearly always close.
  local function search(c, low, test, bound)
    local high, step = low, 1
    while high < c.count and not test(c, high, bound) do
      low, high, step = high + 1, high + step, step * 2
    end
    if high > c.count then high = c.count end
    while low < high do
      local middle = math.floor((low + high) / 2)
      if test(c, middle, bound) then high = middle else low = middle + 1 end
    end
    return low
  end

  local function load(c, value, at, size)
    if size < SIZE or size > SIZE + 2 * TAIL_RECORDS * RECORD or (size - SIZE) % RECORD ~= 0 then return false end
    local expires, total, first, spilled = decode('<dddd', value, at + 11)
    c.expires, c.total, c.first, c.spilled = expires, total, first, spilled
    c.tail, c.count, c.pageStart = sub(value, at + SIZE, at + size - 1), spilled + (size - SIZE) / RECORD, MAX_RECORDS
    return total >= 0 and total < WRAP and first >= 0 and first <= spilled and first % 1 == 0
      and spilled < MAX_RECORDS and spilled % 1 == 0 and (spilled == 0 or c.extra)
  end

  local function look(c)
    local value, at, size = find(c.owner, c.tag)
    c.value, c.at, c.size = value, at, size
    if at and load(c, value, at, size) then
      local start, before = record(c, c.first)
      if start <= now - c.window then
        c.first = search(c, c.first, startsAfter, now - c.window)
        start, before = record(c, c.first)
      end
      c.used = (c.total - before) % WRAP
      if c.used > MAX_USED then
        discard(c)
      elseif c.first < c.count then
        return
      end
    elseif at then
      discard(c)
    end
    c.used, c.expires, c.total, c.first, c.spilled, c.count, c.tail = 0, 0, 0, 0, 0, 0, ''
  end

  -- Moves the tail to the log's key. The key is rewritten without its expired
  -- records once they are half of it, so each record is copied about once.
  local function spill(c, expires)
    local key = KEYS[c.extra]
    if c.first * 2 >= c.spilled then
      local live = c.first < c.spilled and readLog(c, c.first, c.spilled) or ''
      call('SETEX', key, lifetime(expires), live .. c.tail)
      c.first, c.spilled = 0, (#live - #live % RECORD + #c.tail) / RECORD
    else
      call('SETRANGE', key, format('%d', c.spilled * RECORD), c.tail)
      call('EXPIRE', key, lifetime(expires))
      c.spilled = c.spilled + #c.tail / RECORD
    end
    c.tail = ''
  end

  local function save(c, newest)
    local expires = newest + c.window
    if expires <= now then return put(c, '', 0) end
    if c.first >= c.spilled and c.first > 0 then
      c.tail, c.first, c.spilled = sub(c.tail, (c.first - c.spilled) * RECORD + 1), 0, 0
    end
    if #c.tail > TAIL_RECORDS * RECORD and c.extra then spill(c, expires) end
    put(c, encode('<Hc9dddd', SIZE + #c.tail, c.tag, expires, c.total, c.first, c.spilled) .. c.tail, expires)
  end

  local function wait(c)
    local holder = search(c, c.first + 1, followsUnit, c.used + c.cost - c.limit) - 1
    return math.max(record(c, holder) + c.window - now, 1) -- a damaged log may be out of order
  end

  local function spend(c)
    local newest = c.expires - c.window
    if c.expires == 0 or now - newest >= c.step then
      newest = c.expires == 0 and now or now - (now - newest) % c.step
      c.tail = c.tail .. encode('<dd', newest, c.total)
    end
    local cost = c.used + c.cost < MAX_USED and c.cost or MAX_USED - c.used
    c.used, c.total = c.used + cost, (c.total + cost) % WRAP
    save(c, newest)
    return newest
  end

  -- Rewrites the running totals from the charged record on, into the tail.
  local function giveBack(c)
    local charged = search(c, c.first, startsAfter, c.mark - 1)
    if charged == c.count then return end
    local start, before = record(c, charged)
    if start ~= c.mark then return end
    local _, after = record(c, charged + 1)
    local units = math.min(-c.cost, (after - before) % WRAP)
    if units >= c.used then return put(c, '', 0) end

    local records, newest = {sub(c.tail, 1, math.max(charged - c.spilled, 0) * RECORD)}, start
    if units < (after - before) % WRAP then
      records[2] = encode('<dd', start, before)
    elseif charged > c.first then
      newest = record(c, charged - 1)
    end
    for i = charged + 1, c.count - 1 do
      newest, before = record(c, i)
      records[#records + 1] = encode('<dd', newest, (before - units) % WRAP)
    end
    c.tail, c.spilled, c.total = table.concat(records), math.min(c.spilled, charged), (c.total - units) % WRAP
    save(c, newest)
  end

  return {look = look, wait = wait, spend = spend, giveBack = giveBack}
end
