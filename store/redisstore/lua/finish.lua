
-- Writes each changed value once, by the cheapest command that leaves its key with the
-- right expiry, and replies.
for owner = 1, ownerCount do
  local save = saves[owner]
  if save == IN_PLACE then
    call('SETRANGE', KEYS[owner], '0', values[owner])
  elseif save == SHORTER then
    call('SET', KEYS[owner], values[owner], 'KEEPTTL')
  elseif save == SWEEP then
    -- The value loses its expired entries, and the key lasts as long as the others.
    -- kept has the runs of live entries before the one that starts at from.
    local value, at, last, from, kept = values[owner], 1, 0, 1, nil
    while at <= #value do
      local _, size, expires = find(value, nil, at)
      if expires and expires > now then
        if expires > last then last = expires end
      else
        kept = kept or {}
        kept[#kept + 1], from = sub(value, from, at - 1), at + size
      end
      at = at + size
    end
    if kept then value = table.concat(kept) .. sub(value, from) end
    if last > 0 then call('SETEX', KEYS[owner], lifetime(last), value) else call('DEL', KEYS[owner]) end
  elseif save then
    call('SETEX', KEYS[owner], lifetime(save), values[owner])
  end
end

results[2] = damaged
return encode(resultCount == 4 and '<dddd' or '<' .. string.rep('d', resultCount), unpack(results, 1, resultCount))
