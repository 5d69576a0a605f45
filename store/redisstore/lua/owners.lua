
-- The owners' values are read with one MGET, edited as strings, and written once at
-- the end. A value is a run of entries, each of which starts
--
--   size (2 bytes)  kind (1)  rule ID (8)  expires (8)
--
-- Kind and rule ID together are its tag. Entries of unknown kinds are kept.
local HEADER_SIZE, NO_TAG = 19, ''

local values = call('MGET', unpack(KEYS, 1, ownerCount))

-- Finds the first entry from position at on that has the tag, or any entry if the tag
-- is nil, and returns its position, size and expiry. If there is none, it returns the
-- position and size of the rest of the value that cannot be read, and no expiry. It also
-- returns the last and the first expiry among the entries that it passed over.
local function find(value, tag, at)
  local stop, last, first = #value + 1, 0, 2^53
  while at + HEADER_SIZE <= stop do
    local size, found, expires = decode('<Hc9d', value, at)
    if not (size >= HEADER_SIZE and at + size <= stop and expires >= 1 and expires < 2^53) then break end
    if found == tag or not tag then return at, size, expires, last, first end
    if expires > last then last = expires end
    if expires < first then first = expires end
    at = at + size
  end
  return at, stop - at, nil, last, first
end
