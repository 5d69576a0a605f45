-- Each algorithm is built by a function, so that a call pays only for those it
-- uses. It returns these steps, which take a charge:
--
--   look      sets c.used and c.expires, both zero for an unused counter
--   wait      returns the time until a charge within the limit would fit
--   spend     charges c.cost and returns the mark
--   giveBack  returns -c.cost to where c.mark says

-- A fixed window, or a quota's period. The entry goes on: used.
local function window()
  local SIZE = HEAD + 8

  local function look(c)
    local value, at, size = find(c.owner, c.tag)
    c.value, c.at, c.size, c.used, c.expires = value, at, size, 0, 0
    if not at then return end
    if size >= SIZE then
      local expires, used = decode('<dd', value, at + 11)
      if used >= 0 and used <= MAX_USED then
        c.used, c.expires = used, expires
        return
      end
    end
    discard(c)
  end

  local function save(c, used, expires)
    c.used = used < MAX_USED and used or MAX_USED
    put(c, encode('<Hc9dd', SIZE, c.tag, expires, c.used), expires)
  end

  local function wait(c)
    return c.expires - now
  end

  local function spend(c)
    local expires = c.expires
    if expires == 0 then
      expires = c.periodEnd or now + c.window
    end
    save(c, c.used + c.cost, expires)
    return expires
  end

  local function giveBack(c)
    if c.expires == 0 or c.mark ~= c.expires then return end
    local used = math.max(c.used + c.cost, 0)
    if used == 0 and c.opened then
      put(c, '', 0)
    else
      save(c, used, c.expires)
    end
  end

  return {look = look, wait = wait, spend = spend, giveBack = giveBack, save = save}
end
