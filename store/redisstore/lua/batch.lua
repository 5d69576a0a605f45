-- Runs the request's operations in order, each as if it were alone. wire.go has
-- the format of the request and of the reply.

local TAKE, LOOK, ADJUST, RENEW, RAISE, RESET = 1, 2, 3, 4, 5, 6
local QUOTA = 5
local builders, algorithms = {bucket, sliding, window, permits, window}, {}

local function build(kind)
  algorithms[kind] = builders[kind]()
  return algorithms[kind]
end

-- One table for each position in an operation is used over and over.
local charges, nextExtra = {}, ownerCount + 1
local reply, replies = {''}, 1

-- Returns false if a quota's periods were worked out for another time than ours.
local function readCharges(count)
  local timely = true
  for i = 1, count do
    local c = charges[i]
    if not c then
      -- Naming the fields sizes the table once.
      c = {owner = 0, tag = '', cost = 0, mark = 0, limit = 0, window = 0, step = 0, shadow = false, opened = false,
        extra = false, periodEnd = false, algorithm = false, fits = false, used = 0, expires = 0, value = '', at = 0}
      charges[i] = c
    end
    local kind, role, hasExtra
    kind, role, hasExtra, c.owner, c.tag, c.cost, c.mark, c.limit, c.window, c.step, cursor =
      decode('<BBBHc9ddddd', request, cursor)
    c.algorithm, c.shadow, c.opened = algorithms[kind] or build(kind), role == 1, role == 2
    c.extra, c.periodEnd = false, false
    if hasExtra == 1 then
      c.extra, nextExtra = nextExtra, nextExtra + 1
    elseif kind == QUOTA then
      local from, turn, to
      from, turn, to, cursor = decode('<ddd', request, cursor)
      c.periodEnd = now < turn and turn or to
      timely = timely and from <= now and now < to
    end
  end
  return timely
end

local function report(c, fits, wait, mark)
  local reset = 0
  if c.periodEnd then
    mark = c.expires > 0 and c.expires or c.periodEnd
    reset = mark - now
  elseif c.used > 0 and c.expires > 0 then
    reset = c.expires - now
  end
  replies = replies + 1
  reply[replies] = encode('<Bdddd', fits and 1 or 0, c.used, wait, reset, mark)
end

local function take(count, spending)
  for i = 1, count do
    local c = charges[i]
    c.algorithm.look(c)
    c.fits = c.cost == 0 or c.used + c.cost <= c.limit
    spending = spending and (c.fits or c.shadow)
  end
  for i = 1, count do
    local c = charges[i]
    if not c.fits then
      report(c, false, c.cost > c.limit and -1 or c.algorithm.wait(c), 0)
    else
      report(c, true, 0, spending and c.cost > 0 and c.algorithm.spend(c) or 0)
    end
  end
end

local function adjust(c)
  c.algorithm.look(c)
  if c.cost < 0 then
    c.algorithm.giveBack(c)
    c.algorithm.look(c)
  end
  report(c, true, 0, c.cost > 0 and c.algorithm.spend(c) or 0)
end

local records
while cursor <= #request do
  local action, count
  action, count, cursor = decode('<BH', request, cursor)
  if not readCharges(count) then
    replies = replies + 1
    reply[replies] = string.rep(encode('<Bdddd', 2, 0, 0, 0, 0), count)
  elseif action == TAKE or action == LOOK then
    take(count, action == TAKE)
  elseif action == ADJUST then
    for i = 1, count do adjust(charges[i]) end
  elseif action == RENEW then
    local c = charges[1]
    c.used, c.expires = 0, 0
    report(c, c.algorithm.renew(c), 0, 0)
  elseif action == RAISE then
    records = records or usage()
    records.raise(algorithms[QUOTA] or build(QUOTA))
  elseif action == RESET then
    records = records or usage()
    records.reset()
  else
    -- A probe writes, because a full or read-only server still answers reads.
    local key
    key, cursor = decode('<H', request, cursor)
    call('SETEX', KEYS[key], '1', '')
  end
end

saveOwners()
reply[1] = encode('<dH', now, damaged)
return table.concat(reply)
