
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
