
-- Each algorithm is one function that decides one charge. It is given
--
--   charge                     the charge's fields, as in wire.go
--   value, at, size, expires   the counter's entry; expires is 0 if it is unused
--   writing                    false if it may only look
--   extra, permit, listAt      the index in KEYS of its extra key, if it has one; its permit;
--                              and the position in the request of its list of refunds
--
-- A negative cost is given back to where the mark says. It returns the use, the wait
-- and the expiry, or nothing if the entry's numbers are impossible. To write, it also
-- returns the new entry ('' for none); how many bytes that replaces, if not the entry's
-- size; and perhaps a function that writes the extra key, given extra and permit. These
-- are dropped if another charge refuses the request.

-- A fixed window, or a quota's period. After the header, its entry has the use.
--
-- A quota is sent the boundaries of two periods in a row, as mark, window and
-- step, since only Go knows the calendar. A fixed window has a step of 0, or of
-- -1 to undo the charge that opened it.
local function period(charge, value, at, size, expires, writing)
  local used, cost, ends = 0, charge[COST], expires
  if expires > 0 then
    if size < HEADER_SIZE + 8 then return end
    used = decode('<d', value, at + HEADER_SIZE)
    if not (used >= 0 and used <= MAX_USED) then return end
  end
  local newUse = used + cost
  if cost > 0 then
    if newUse > charge[LIMIT] then return used, cost > charge[LIMIT] and NEVER or expires - now, expires end
    if expires == 0 then
      local window, step = charge[WINDOW], charge[STEP]
      -- A quota cannot begin a period that it was not sent.
      if step > 0 and (now < charge[MARK] or now >= step) then return 0, WRONG_PERIOD, 0 end
      -- A fixed window starts now. A quota ends with whichever period now is in.
      ends = step <= 0 and now + window or now < window and window or step
    end
    if not writing then return used, 0, expires end
    if newUse > MAX_USED then newUse = MAX_USED end
  elseif not writing or cost == 0 or expires == 0 or charge[MARK] ~= expires then
    -- A look, a cost of 0 and a refund to a window that has ended change nothing.
    return used, 0, expires
  elseif newUse <= 0 then
    if charge[STEP] < 0 then return 0, 0, 0, '' end
    newUse = 0
  end

  if charge[EPOCH] == 0 then return newUse, 0, ends, encode('<Hc9dd', HEADER_SIZE + 8, charge[TAG], ends, newUse) end
  return newUse, 0, ends, attribute(charge, value, at + size, size, expires > 0, ends, newUse, newUse - used)
end
