
-- Runs the request's operations in order, each as if it were alone. wire.go has the format
-- of the request and of the reply. There are four loops, one inside the other:
--
--   for each group, decode the charges that its operations share
--     for each operation, try the shortcut; or postpone it; or else
--       for each of its owners
--         for each of that owner's charges
--           1. find the charge's entry in the owner's value
--           2. have the charge's job decide it
--           3. note what the job wants written
--           4. add its result to the reply
--         5. if a charge refused, undo the operation and run it again, only to look
--         6. otherwise, join the owner's new value
--       7. write the extra keys, and count the work
--
-- The owners' keys are written only at the end, by finish.lua.
--
-- A value is gone through once, from left to right, and becomes one new string. That works
-- because a new entry is put where its charge looked for it, so entries come to stand in the
-- order of their charges. Say that the value is A X C, and the charges are on a, b and c:
--
--   charge  its entry                         pieces      not yet copied
--   a       is the next one                   A'          X C
--   b       is nowhere, so it goes next       A' B        X C
--   c       is found by passing over X        A' B X C'

-- The function for each job, numbered as in wire.go. Those from RECONCILE on have an entry.
local jobs = {renew, reading, permits, reset, reconcile, bucket, sliding, period, false, period}
local RECONCILE = 5

-- The reply's numbers. Growing a table costs more than a few spare places, here and below.
local results, resultCount = {now, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 2

-- How finish.lua must save each changed value, by owner. A greater number covers the lesser ones.
--
--   IN_PLACE  the key lasts long enough, and the value has not shrunk
--   SHORTER   the key lasts long enough
--   a time    the key must now last until then
--   SWEEP     drop what has expired or cannot be read, and work out the key's expiry afresh
local IN_PLACE, SHORTER, SWEEP = 0, 1, 2^53
local saves = {false, false}

-- Of the running operation: the pieces of the value being edited; each earlier owner, with
-- the value and save that it had; and each write to an extra key, with its arguments.
local pieces, undo, extraWrites = {'', '', '', ''}

-- Redis serves nobody else while this runs, so operations are postponed, for Go to send
-- again, once their first owner has had OWNER_WORK, which takes a few milliseconds. No
-- owner counts for more than that in scriptWork, so one alone postpones nobody else.
-- Operations of up to LIGHT_WORK are not counted: the size of a batch bounds those.
local OWNER_WORK, SCRIPT_WORK, LIGHT_WORK = 300000, 600000, 1000
local scriptWork, workByOwner = 0

local nextGroupAt = GROUPS_AT
while nextGroupAt <= #request do -- for each group
  local operationCount, chargeCount, variedCount, operationSize, operationsAt = decode('<HHHH', request, nextGroupAt)
  local charges = {false, false, false, false}
  for n = 1, chargeCount do
    charges[n], operationsAt = {false, decode(CHARGE, request, operationsAt)}, operationsAt + CHARGE_SIZE
  end
  nextGroupAt = operationsAt + operationCount * operationSize
  -- An operation of 2 bytes has one owner, no extra key and no amounts of its own.
  local shortcut = prepareShortcut and operationSize == 2 and operationCount > 1 and prepareShortcut(charges, results)

  for operationAt = operationsAt, nextGroupAt - 1, operationSize do -- for each operation
    -- Its own amounts replace those of the last one. The numbers of its keys come after them.
    local keysAt = operationAt
    if variedCount > 0 then
      for _ = 1, variedCount do
        local n, cost, window, step, mark, following = decode('<Hdddd', request, keysAt)
        local charge = charges[n]
        charge[COST], charge[WINDOW], charge[STEP], charge[MARK], keysAt = cost, window, step, mark, following
      end
    end
    local firstOwner, nextKeyAt = decode('<H', request, keysAt)

    local decided, lastRead, lastWritten
    if shortcut then decided, lastRead, lastWritten = shortcut(values[firstOwner], resultCount) end
    if decided then
      local save, oldSave = lastWritten - lastWritten % 1000000 > lastRead and lastWritten or IN_PLACE, saves[firstOwner]
      values[firstOwner], resultCount = decided, resultCount + 2 * chargeCount
      if not oldSave or save > oldSave then saves[firstOwner] = save end

    elseif workByOwner and (scriptWork >= SCRIPT_WORK or (workByOwner[firstOwner] or 0) >= OWNER_WORK) then
      for _ = 1, chargeCount do
        results[resultCount + 1], results[resultCount + 2], results[resultCount + 3] = -1, 0, POSTPONED
        resultCount = resultCount + 3
      end

    else
      -- Charges are spent as they come, for as long as writing is true.
      local owner, chargeNumber, firstResult, writing, undoCount, writeCount = firstOwner, 0, resultCount, true, 0, 0
      work = 0
      while true do -- for each owner
        local oldValue = values[owner] or ''
        -- The next entry is looked for at nextAt. The new value is the pieces, and then value from copiedTo on.
        local value, valueEnd, nextAt, copiedTo, pieceCount = oldValue, #oldValue + 1, 1, 1, 0
        -- The last expiry of the entries that were read, which the key outlasts, and of those written.
        local save, lastRead, lastWritten, rollBack = IN_PLACE, 0, 0
        work = work + valueEnd

        repeat -- for each charge
          chargeNumber = chargeNumber + 1
          local charge, at, size, expires, nextTag, extra, permit = charges[chargeNumber], nextAt
          local job = charge[JOB]
          if charge[HAS_EXTRA] == 1 then
            extra, permit, nextKeyAt = decode('<Hc8', request, nextKeyAt)
            extra = ownerCount + extra
          end

          -- 1. Find the entry: set at, size and expires, which is 0 for an unused counter.
          if job >= RECONCILE then
            if at + HEADER_SIZE <= valueEnd then size, nextTag, expires = decode('<Hc9d', value, at) end
            if nextTag == charge[TAG] and expires > now and expires < 2^53 and size >= HEADER_SIZE and at + size <= valueEnd then
              -- 1a. It is the next one, and live. That is the usual case.
              if expires > lastRead then lastRead = expires end
            else
              -- 1b. It has expired, or is further right.
              local lastPassed, firstPassed
              at, size, expires, lastPassed, firstPassed = find(value, charge[TAG], at)
              if lastPassed > lastRead then lastRead = lastPassed end
              if firstPassed <= now then save = SWEEP end
              if not expires then
                if size > 0 then damaged, save = owner, SWEEP end
                work = work + valueEnd
                if nextAt > 1 and select(3, find(value, charge[TAG], 1)) then
                  -- 1c. It is further left, so the pass begins again, on the value as edited.
                  -- lastRead will then take in the new expiries too, and no longer tell the key's.
                  if lastWritten - lastWritten % 1000000 > lastRead then save = SWEEP end
                  value = table.concat(pieces, '', 1, pieceCount) .. sub(value, copiedTo)
                  valueEnd, copiedTo, pieceCount = #value + 1, 1, 0
                  at, size, expires = find(value, charge[TAG], 1)
                end
              end
              if not expires then
                -- 1d. It is new. It goes next, but never between a quota and its shares.
                local _, nextSize, readable = find(value, nil, nextAt)
                at, size, expires = nextAt, 0, 0
                if readable and string.byte(value, nextAt + 2) == SHARES_KIND then at = nextAt + nextSize end
              end
              if expires > lastRead then lastRead = expires end
              if expires <= now then expires = 0 end
            end
            nextAt = at + size
          end

          -- 2. Decide. period.lua says what a job is given, and what it returns.
          local mayWrite = writing and charge[ROLE] < LOOK
          local used, wait, newExpires, entry, replaced, extraWrite = jobs[job](charge, value, at, size, expires, mayWrite, extra, permit, nextKeyAt)
          if not used then
            -- The entry's numbers are impossible, so the counter starts again.
            damaged, save = owner, SWEEP
            used, wait, newExpires, entry, replaced, extraWrite = jobs[job](charge, value, at, size, 0, mayWrite, extra, permit, nextKeyAt)
          end

          -- 3. Note the writes. What was passed over becomes a piece, and then the new entry.
          if entry then
            if at > copiedTo then
              pieceCount = pieceCount + 1
              pieces[pieceCount] = sub(value, copiedTo, at - 1)
            end
            pieceCount, copiedTo = pieceCount + 1, at + (replaced or size)
            pieces[pieceCount] = entry
            -- A quota replaces its shares too.
            if copiedTo > nextAt then nextAt = copiedTo end
            if newExpires > lastWritten then lastWritten = newExpires elseif newExpires == 0 then save = SWEEP end
          end
          if extraWrite then
            extraWrites = extraWrites or {false, false, false}
            extraWrites[writeCount + 1], extraWrites[writeCount + 2], extraWrites[writeCount + 3] = extraWrite, extra, permit
            writeCount = writeCount + 3
          end

          -- 4. Add the result. One with a wait has three numbers, which its negative first one shows.
          results[resultCount + 1], results[resultCount + 2] = used, newExpires
          resultCount = resultCount + 2
          if wait ~= 0 then
            results[resultCount - 1], results[resultCount + 1], resultCount = -1 - used, wait, resultCount + 1
            -- A charge that does not fit refuses the operation, unless it is a shadow. The
            -- wrong period stops it even then, because Go sends the whole operation again.
            if writing and (charge[ROLE] ~= SHADOW and charge[ROLE] ~= SHADOW_LOOK or wait == WRONG_PERIOD) then
              writing, rollBack = false, pieceCount > 0 or value ~= oldValue or undoCount > 0 or writeCount > 0
              if rollBack then break end
            end
          end
        until charge[ENDS_OWNER] == 1

        if rollBack then
          -- 5. The earlier results include charges that are not spent after all, so start again.
          for u = 1, undoCount, 3 do values[undo[u]], saves[undo[u]] = undo[u + 1], undo[u + 2] end
          chargeNumber, resultCount, writeCount = 0, firstResult, 0
          owner, nextKeyAt = decode('<H', request, keysAt)
        else
          -- 6. Join the new value, if it has changed.
          if pieceCount > 0 or value ~= oldValue then
            local oldSave = saves[owner]
            if chargeNumber < chargeCount then
              -- A later owner's charge may yet refuse.
              undo = undo or {false, false, false}
              undo[undoCount + 1], undo[undoCount + 2], undo[undoCount + 3] = owner, oldValue, oldSave
              undoCount = undoCount + 3
            end
            -- An entry that now ends in a later second than any that was read needs
            -- the key to last longer, unless one that was not read keeps it that long.
            if save == IN_PLACE and lastWritten - lastWritten % 1000000 > lastRead then
              save = lastWritten
              if nextAt < valueEnd then
                local _, unreadable, _, lastUnread, firstUnread = find(value, NO_TAG, nextAt)
                if unreadable > 0 or firstUnread <= now then
                  save = SWEEP
                elseif lastUnread >= lastWritten - lastWritten % 1000000 then
                  save = IN_PLACE
                end
              end
            end
            if copiedTo < valueEnd then
              pieceCount = pieceCount + 1
              pieces[pieceCount] = sub(value, copiedTo)
            end
            -- table.concat is the slower for a few pieces.
            value = pieceCount == 1 and pieces[1] or pieceCount == 2 and pieces[1] .. pieces[2]
              or pieceCount == 3 and pieces[1] .. pieces[2] .. pieces[3] or table.concat(pieces, '', 1, pieceCount)
            if save == IN_PLACE and #value < #oldValue then save = SHORTER end
            values[owner] = value
            if not oldSave or save > oldSave then saves[owner] = save end
          end
          if chargeNumber == chargeCount then break end
          owner, nextKeyAt = decode('<H', request, nextKeyAt)
        end
      end

      -- 7. Nothing can refuse the operation any more.
      if writeCount > 0 then
        for w = 1, writeCount, 3 do extraWrites[w](extraWrites[w + 1], extraWrites[w + 2]) end
      end
      if work > LIGHT_WORK then
        workByOwner = workByOwner or {}
        local earlier = workByOwner[firstOwner] or 0
        workByOwner[firstOwner], scriptWork = earlier + work, scriptWork + math.min(work, OWNER_WORK - earlier)
      end
    end
  end
end
