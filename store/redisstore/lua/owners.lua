-- The script is the files of this directory joined in the order that script.go
-- gives. It mirrors internal/count decision for decision. Times are
-- microseconds, and every number is a little-endian double that holds an integer.
--
-- This file keeps the owners' values: read with one MGET, edited as strings,
-- and written once at the end. A value is a run of entries, each of which starts
--
--   size (2 bytes)  kind (1)  rule ID (8)  expires (8)
--
-- Kind and rule ID together are its tag. Entries of unknown kinds are kept.

local call, encode, decode = redis.call, struct.pack, struct.unpack
local sub, format = string.sub, string.format

local HEAD = 19
local MAX_USED = 999999999999999
local MAX_TIME = 2^53

local request = ARGV[1]
local ownerCount, setTime, lease, cursor = decode('<Hdd', request)

local clock = call('TIME')
local realNow = clock[1] * 1000000 + clock[2]
local now, spareSeconds = realNow, 1
if setTime > 0 then
  -- A test's time may stand still while keys age.
  now, spareSeconds = setTime, 3600
end

local values = call('MGET', unpack(KEYS, 1, ownerCount))
local lastExpiry, changed = {}, {}
-- The index in KEYS of a key that held something which this script never wrote.
local damaged = 0

-- Drops what has expired or cannot be read.
local function openOwner(owner)
  local value, at, last = values[owner] or '', 1, 0
  while at <= #value do
    local room, size, expires = #value - at + 1, 0, 0
    if room >= HEAD then
      size, expires = decode('<Hxxxxxxxxxd', value, at)
    end
    if not (size >= HEAD and size <= room and expires >= 1 and expires < MAX_TIME) then
      value, damaged, changed[owner] = sub(value, 1, at - 1), owner, true
    elseif expires <= now then
      value = sub(value, 1, at - 1) .. sub(value, at + size)
    else
      at = at + size
      if expires > last then last = expires end
    end
  end
  values[owner], lastExpiry[owner] = value, last
end

-- Returns the owner's value, and the position and size of the entry, if any.
local function find(owner, tag)
  if not lastExpiry[owner] then openOwner(owner) end
  local value, at = values[owner], 1
  while at <= #value do
    local size, found = decode('<Hc9', value, at)
    if found == tag then return value, at, size end
    at = at + size
  end
  return value
end

-- Replaces c's entry, or removes it if entry is ''. c.value, c.at and c.size are
-- from find, and are looked up again if another charge has since edited the value.
local function put(c, entry, expires)
  local owner, value, at, size = c.owner, c.value, c.at, c.size
  if value ~= values[owner] then
    value, at, size = find(owner, c.tag)
  end
  if not at then
    entry = value .. entry
  elseif size < #value then
    entry = sub(value, 1, at - 1) .. entry .. sub(value, at + size)
  end
  values[owner], changed[owner], c.expires = entry, true, expires
  if expires > lastExpiry[owner] then lastExpiry[owner] = expires end
end

-- Removes an entry whose numbers are impossible.
local function discard(c)
  damaged = c.owner
  put(c, '', 0)
end

-- Returns the seconds for which to keep a key that matters until the given time.
-- They are whole so that a batch has few to format, which is slow.
local lifetimes = {}
local function lifetime(expires)
  local left = expires - now
  local seconds = (left - left % 1000000) / 1000000 + spareSeconds
  local text = lifetimes[seconds]
  if not text then
    text = format('%d', seconds)
    lifetimes[seconds] = text
  end
  return text
end

local function saveOwners()
  for owner = 1, ownerCount do
    if changed[owner] then
      if values[owner] == '' then
        call('DEL', KEYS[owner])
      else
        call('SETEX', KEYS[owner], lifetime(lastExpiry[owner]), values[owner])
      end
    end
  end
end
