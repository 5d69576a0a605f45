
-- Runs the request's operations in order, each as if it were alone. Charges are
-- spent as they come. If one then refuses, the operation is rolled back and run
-- again to look. wire.go has the format of the request and of the reply.
--
-- An operation goes through an owner's value once, from left to right, and makes one new
-- string of it. That works because a new entry is put where its charge looked for it.

-- The function for each job, numbered as in wire.go. Those from RECONCILE on have an entry.
local jobs = {renew, reading, permits, reset, reconcile, bucket, sliding, period, false, period}
local RECONCILE = 5

-- The reply's numbers. Growing a table costs more than a few spare places, here and below.
local results, resultCount = {now, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 2

-- How each changed value must be written, by owner. A greater need covers the lesser ones.
-- Between SHORTER and SWEEP, it is the time until which the key must now last.
local IN_PLACE, SHORTER, SWEEP = 0, 1, 2^53
local needs = {false, false}
-- Of the running operation: the pieces of the value being edited; each earlier owner, with
-- the value and need that it had; and each write to an extra key, with its arguments.
local parts, undo, extraWrites = {'', '', '', ''}

-- Redis serves nobody else while this runs, so operations are postponed, for Go to send
-- again, once their first owner has had OWNER_WORK, which takes a few milliseconds. No
-- owner counts for more than that in scriptWork, so one alone postpones nobody else.
-- Operations of up to LIGHT_WORK are not counted: the size of a batch bounds those.
local OWNER_WORK, SCRIPT_WORK, LIGHT_WORK = 300000, 600000, 1000
local scriptWork, workByOwner = 0

local group = GROUPS_AT
while group <= #request do
  local operations, chargeCount, variedCount, operationSize, operationsAt = decode('<HHHH', request, group)
  local charges = {false, false, false, false}
  for i = 1, chargeCount do
    charges[i], operationsAt = {false, decode(CHARGE, request, operationsAt)}, operationsAt + CHARGE_SIZE
  end
  group = operationsAt + operations * operationSize
  -- An operation of 2 bytes has one owner, no extra key and no amounts of its own.
  local shortcut = prepareShortcut and operationSize == 2 and operations > 1 and prepareShortcut(charges, results)

  for operation = operationsAt, group - 1, operationSize do
    local keysAt = operation
    if variedCount > 0 then
      for _ = 1, variedCount do
        local i, cost, window, step, mark, following = decode('<Hdddd', request, keysAt)
        local charge = charges[i]
        charge[COST], charge[WINDOW], charge[STEP], charge[MARK], keysAt = cost, window, step, mark, following
      end
    end
    local firstOwner, cursor = decode('<H', request, keysAt)
    local decided, lastBefore, lastAfter
    if shortcut then decided, lastBefore, lastAfter = shortcut(values[firstOwner], resultCount) end
    if decided then
      local need, oldNeed = lastAfter - lastAfter % 1000000 > lastBefore and lastAfter or IN_PLACE, needs[firstOwner]
      values[firstOwner], resultCount = decided, resultCount + 2 * chargeCount
      if not oldNeed or need > oldNeed then needs[firstOwner] = need end
    elseif workByOwner and (scriptWork >= SCRIPT_WORK or (workByOwner[firstOwner] or 0) >= OWNER_WORK) then
      for _ = 1, chargeCount do
        results[resultCount + 1], results[resultCount + 2], results[resultCount + 3] = -1, 0, POSTPONED
        resultCount = resultCount + 3
      end
    else
      local owner, i, firstResult, writing, undoCount, writeCount = firstOwner, 0, resultCount, true, 0, 0
      work = 0
      while true do -- for each owner
        local before = values[owner] or ''
        -- The next entry is looked for at nextAt. The new value is parts, and then value from copiedTo on.
        local value, stop, nextAt, copiedTo, partCount = before, #before + 1, 1, 1, 0
        -- The last expiry of the entries that were read, which the key outlasts, and of those written.
        local need, oldLast, newLast, rollBack = IN_PLACE, 0, 0
        work = work + stop

        repeat -- for each charge
          i = i + 1
          local charge, at, size, expires, found, extra, permit = charges[i], nextAt
          local job = charge[JOB]
          if charge[HAS_EXTRA] == 1 then
            extra, permit, cursor = decode('<Hc8', request, cursor)
            extra = ownerCount + extra
          end

          -- The charge's entry is usually the next one.
          if job >= RECONCILE then
            if at + HEADER_SIZE <= stop then size, found, expires = decode('<Hc9d', value, at) end
            if found == charge[TAG] and expires > now and expires < 2^53 and size >= HEADER_SIZE and at + size <= stop then
              if expires > oldLast then oldLast = expires end
            else
              local last, first
              at, size, expires, last, first = find(value, charge[TAG], at)
              if last > oldLast then oldLast = last end
              if first <= now then need = SWEEP end
              if not expires then
                if size > 0 then damaged, need = owner, SWEEP end
                work = work + stop
                if nextAt > 1 and select(3, find(value, charge[TAG], 1)) then
                  -- The entry is further left, so the pass begins again, on the value as edited.
                  -- oldLast will then take in the new expiries too, and no longer tell the key's.
                  if newLast - newLast % 1000000 > oldLast then need = SWEEP end
                  value = table.concat(parts, '', 1, partCount) .. sub(value, copiedTo)
                  stop, copiedTo, partCount = #value + 1, 1, 0
                  at, size, expires = find(value, charge[TAG], 1)
                end
              end
              if not expires then
                -- A new entry goes next, but never between a quota and its shares.
                local _, nextSize, readable = find(value, nil, nextAt)
                at, size, expires = readable and string.byte(value, nextAt + 2) == SHARES_KIND and nextAt + nextSize or nextAt, 0, 0
              end
              if expires > oldLast then oldLast = expires end
              if expires <= now then expires = 0 end
            end
            nextAt = at + size
          end

          local mayWrite = writing and charge[ROLE] < LOOK
          local used, wait, newExpires, bytes, replaced, extraWrite = jobs[job](charge, value, at, size, expires, mayWrite, extra, permit, cursor)
          if not used then
            -- The entry's numbers are impossible, so the counter starts again.
            damaged, need = owner, SWEEP
            used, wait, newExpires, bytes, replaced, extraWrite = jobs[job](charge, value, at, size, 0, mayWrite, extra, permit, cursor)
          end
          if bytes then
            if at > copiedTo then
              partCount = partCount + 1
              parts[partCount] = sub(value, copiedTo, at - 1)
            end
            partCount, copiedTo = partCount + 1, at + (replaced or size)
            parts[partCount] = bytes
            if copiedTo > nextAt then nextAt = copiedTo end
            if newExpires > newLast then newLast = newExpires elseif newExpires == 0 then need = SWEEP end
          end
          if extraWrite then
            extraWrites = extraWrites or {false, false, false}
            extraWrites[writeCount + 1], extraWrites[writeCount + 2], extraWrites[writeCount + 3] = extraWrite, extra, permit
            writeCount = writeCount + 3
          end

          results[resultCount + 1], results[resultCount + 2] = used, newExpires
          resultCount = resultCount + 2
          if wait ~= 0 then
            results[resultCount - 1], results[resultCount + 1], resultCount = -1 - used, wait, resultCount + 1
            -- A charge that does not fit refuses the operation, unless it is a shadow. The
            -- wrong period stops it even then, because Go sends the whole operation again.
            if writing and (charge[ROLE] ~= SHADOW and charge[ROLE] ~= SHADOW_LOOK or wait == WRONG_PERIOD) then
              writing, rollBack = false, partCount > 0 or value ~= before or undoCount > 0 or writeCount > 0
              if rollBack then break end
            end
          end
        until charge[ENDS_OWNER] == 1

        -- The operation starts again to look, or else the owner gets its new value.
        if rollBack then
          for u = 1, undoCount, 3 do values[undo[u]], needs[undo[u]] = undo[u + 1], undo[u + 2] end
          i, resultCount, writeCount, owner, cursor = 0, firstResult, 0, decode('<H', request, keysAt)
        else
          if partCount > 0 or value ~= before then
            local oldNeed = needs[owner]
            if i < chargeCount then
              undo = undo or {false, false, false}
              undo[undoCount + 1], undo[undoCount + 2], undo[undoCount + 3] = owner, before, oldNeed
              undoCount = undoCount + 3
            end
            if need == IN_PLACE and newLast - newLast % 1000000 > oldLast then
              need = newLast
              if nextAt < stop then
                -- An entry further on may keep the key for long enough.
                local _, unreadable, _, last, first = find(value, NO_TAG, nextAt)
                if unreadable > 0 or first <= now then need = SWEEP elseif last >= newLast - newLast % 1000000 then need = IN_PLACE end
              end
            end
            if copiedTo < stop then
              partCount = partCount + 1
              parts[partCount] = sub(value, copiedTo)
            end
            -- table.concat is the slower for a few parts.
            value = partCount == 1 and parts[1] or partCount == 2 and parts[1] .. parts[2]
              or partCount == 3 and parts[1] .. parts[2] .. parts[3] or table.concat(parts, '', 1, partCount)
            if need == IN_PLACE and #value < #before then need = SHORTER end
            values[owner] = value
            if not oldNeed or need > oldNeed then needs[owner] = need end
          end
          if i == chargeCount then break end
          owner, cursor = decode('<H', request, cursor)
        end
      end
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
