
-- Decides a sliding window. Most charges and settlements go to the newest segment of a short
-- log in which nothing has expired. They change its total alone. The rest are for log.lua.
local sliding
if usesSliding == 1 then
  local RECORDS_START = HEADER_SIZE + 24
  local decideLog

  function sliding(charge, value, at, size, expires, writing, extra, _, listAt)
    local cost, window = charge[COST], charge[WINDOW]
    local newest = expires - window
    if writing and expires > 0 and (cost > 0 and now - newest < charge[STEP] or cost < 0 and charge[MARK] == newest and charge[EPOCH] == 0)
        and size > RECORDS_START and size <= RECORDS_START + TAIL_RECORDS * RECORD and size % RECORD == RECORDS_START % RECORD then
      local total, first, spilled, start, before = decode('<ddddd', value, at + HEADER_SIZE)
      local used = (total - before) % WRAP
      if first == 0 and spilled == 0 and start > now - window and start <= newest
          and total >= 0 and total < WRAP and before >= 0 and before < WRAP and used <= MAX_USED then
        used = used + cost
        -- A refund that empties the segment takes its record away.
        if cost > 0 and used <= charge[LIMIT] and used <= MAX_USED
            or cost < 0 and used > 0 and (total - decode('<d', value, at + size - 8)) % WRAP > -cost then
          return used, 0, expires, encode('<Hc9dd', size, charge[TAG], expires, (total + cost) % WRAP), HEADER_SIZE + 8
        end
      end
    end
    decideLog = decideLog or newLogDecider()
    return decideLog(charge, value, at, size, expires, writing, extra or 0, listAt)
  end
end
