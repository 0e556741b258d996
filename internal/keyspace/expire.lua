-- One step of an expiry. Go has decided what goes; Redis runs this atomically,
-- so it checks again that none of it has shown a sign of life since.
-- ARGV[1] names the step, and expire.go gives the rest. Names may be any bytes, so they are not in JSON.

local key = KEYS[1]

local function by_name(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

-- A full Redis refuses XGROUP CREATE, and 6.2 any XGROUP, unless the script has already sent a write.
local function write_nothing() redis.call('XTRIM', key, 'MINID', '~', 0) end

-- Returns a group's consumers, and how long one must be idle not to have been seen after `cutoff`.
-- The clock is read last, so that a delay can only spare a consumer.
local function consumers_of(group, cutoff)
  local consumers = redis.call('XINFO', 'CONSUMERS', key, group)
  local time = redis.call('TIME')
  return consumers, time[1] * 1000 + math.floor(time[2] / 1000) - cutoff
end

-- ARGV[4] is Redis's statistics for XREADGROUP from when it was found silent, or '-' if nothing rests on that.
local function is_still_silent()
  if ARGV[4] == '-' then return true end
  local calls = redis.call('INFO', 'commandstats'):match('cmdstat_xreadgroup:%S+') or ''
  return calls == ARGV[4] and redis.call('INFO', 'clients'):find('\nblocked_clients:0\r', 1, true) ~= nil
end

-- Returns those of the groups from ARGV[5] on that are as they were, and how many the stream has.
local function unchanged_groups(stream)
  local groups, count, silent = {}, 0, is_still_silent()
  for _, list in ipairs(redis.call('XINFO', 'GROUPS', key)) do groups[list[2]], count = list, count + 1 end

  local oldest_after = {}
  local function still_waits(delivered, oldest)
    if oldest == '0-0' then return silent end
    if oldest_after[delivered] == nil then
      local entry = redis.call('XRANGE', key, '(' .. delivered, '+', 'COUNT', 1)[1]
      oldest_after[delivered] = entry and entry[1] or false
    end
    local found = oldest_after[delivered]
    local overtaken = found and found == stream['first-entry'][1] and stream['entries-added'] ~= stream.length
    return found == oldest or overtaken
  end

  local function is_unchanged(name, delivered, pending, members, oldest)
    local group = by_name(groups[name] or {})
    if group['last-delivered-id'] ~= delivered or group.pending ~= tonumber(pending) or group.consumers ~= tonumber(members) then
      return false
    end
    local consumers, least_idle = consumers_of(name, ARGV[2])
    for _, consumer in ipairs(consumers) do
      if by_name(consumer).idle < least_idle then return false end
    end
    return still_waits(delivered, oldest)
  end

  local names = {}
  for i = 5, #ARGV, 5 do
    if is_unchanged(unpack(ARGV, i, i + 4)) then names[#names + 1] = ARGV[i] end
  end
  return names, count
end

local steps = {}

-- When a group is destroyed, Redis looks again at every client that is blocked on the key. It serves one whose group
-- SETID has moved back, and from 7.2 it marks each consumer as seen. No client can see the group that is made for this.
function steps.wake()
  write_nothing()
  redis.call('XGROUP', 'DESTROY', key, ARGV[2]) -- if that is denied, it fails before there is a group to leave behind
  redis.call('XGROUP', 'CREATE', key, ARGV[2], '$')
  return redis.call('XGROUP', 'DESTROY', key, ARGV[2])
end

-- ARGV[3] is the group, and the names follow.
function steps.consumers()
  local consumers, least_idle = consumers_of(ARGV[3], ARGV[2])
  local named, deleted = {}, 0
  for i = 4, #ARGV do named[ARGV[i]] = true end
  write_nothing()
  for _, list in ipairs(consumers) do
    local consumer = named[list[2]] and by_name(list)
    if consumer and consumer.pending == 0 and consumer.idle >= least_idle then
      redis.call('XGROUP', 'DELCONSUMER', key, ARGV[3], consumer.name)
      deleted = deleted + 1
    end
  end
  return deleted
end

-- The same for a group that is too large to list in every step. A consumer that has come
-- back with nothing pending goes all the same, and Redis makes it again when it next reads.
function steps.crowd()
  local function count_consumers()
    for _, list in ipairs(redis.call('XINFO', 'GROUPS', key)) do
      if list[2] == ARGV[3] then return by_name(list).consumers end
    end
  end
  write_nothing()
  local before = count_consumers()
  for i = 4, #ARGV do
    if #redis.call('XPENDING', key, ARGV[3], '-', '+', 1, ARGV[i]) == 0 then redis.call('XGROUP', 'DELCONSUMER', key, ARGV[3], ARGV[i]) end
  end
  return before - count_consumers() -- another sweeper may have taken some
end

function steps.groups()
  local stream = by_name(redis.call('XINFO', 'STREAM', key))
  stream['first-entry'] = stream['first-entry'] or {'0-0'}
  local reply = {'first-entry', stream['first-entry'][1]}
  for _, name in ipairs({'length', 'last-generated-id', 'entries-added', 'max-deleted-entry-id'}) do
    reply[#reply + 1] = {name, stream[name] or ''}
  end
  write_nothing()
  for _, name in ipairs((unchanged_groups(stream))) do
    redis.call('XGROUP', 'DESTROY', key, name)
    reply[#reply + 1] = {'name', name}
  end
  return reply
end

-- Returns the length of the stream that it has unlinked, or -1.
function steps.stream()
  local stream = by_name(redis.call('XINFO', 'STREAM', key))
  if stream['last-generated-id'] ~= ARGV[3] then return -1 end
  local names, count = unchanged_groups(stream)
  if #names ~= count or 4 + 5 * count ~= #ARGV then return -1 end
  redis.call('UNLINK', key)
  return stream.length
end

function steps.empty_stream()
  return by_name(redis.call('XINFO', 'STREAM', key)).length == 0 and steps.stream() or -1
end

return steps[ARGV[1]]()
