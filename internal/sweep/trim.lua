-- One short step towards one limit of one stream. Redis runs it atomically, so
-- whatever justifies a trim is read here, and is still true when the trim runs.
-- ARGV[1] is a cut, and the reply a step: see trim.go.

local key, cut = KEYS[1], cjson.decode(ARGV[1])
local seen = cut.seen

local SLACK = 100                    -- an inexact trim leaves fewer entries than this over
local ROUNDS = 3                     -- trims in one step
local FETCH, PAGE_BYTES = 16, 2 ^ 20 -- entries in one read, and the size at which a page ends

-- Lua's numbers would round an ID, so each part is padded to 20 digits. Such IDs
-- compare rightly as strings, and Redis reads them as they are.

local TOP = '18446744073709551615'

local function pad(digits) return string.rep('0', 20 - #digits) .. digits end

local function padded(id)
  local ms, seq = id:match('(%d+)-(%d+)')
  return pad(ms) .. '-' .. pad(seq)
end

local function increment(digits)
  local head, digit, nines = digits:match('^(%d-)([0-8])(9*)$')
  return head .. (digit + 1) .. string.rep('0', #nines)
end

local function after(id)
  local ms, seq = id:sub(1, 20), id:sub(22)
  if seq ~= TOP then return ms .. '-' .. increment(seq) end
  if ms ~= TOP then return increment(ms) .. '-' .. pad('') end
  return id
end

-- As isTime in stream.go: the first part has 13 digits.
local function is_time(id) return id:find('^0000000[1-9]') ~= nil end

local function by_name(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

local stream, groups = nil, {}
local step = {removed = 0, work = 0}
local below = padded(cut.below)

local function read_stream()
  stream = by_name(redis.call('XINFO', 'STREAM', key))
  stream.nodes = stream['radix-tree-keys']
  stream.last = padded(stream['last-generated-id'])
  stream.first = stream['first-entry'] and padded(stream['first-entry'][1])
end

-- Drops a first node that has no entry left, which Redis 8.8.0 could not load from a dump.
-- That can wait if Redis refuses writes just now.
local function drop_empty_node()
  local oldest = redis.call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
  redis.pcall('XTRIM', key, 'MINID', '~', oldest and oldest[1] or TOP .. '-' .. TOP)
end

local function read_groups()
  for i, list in ipairs(redis.call('XINFO', 'GROUPS', key)) do
    local group = by_name(list)
    group.undelivered = after(padded(group['last-delivered-id']))
    group.lost = groups[i] and groups[i].lost or 0
    groups[i] = group
  end
end

local function fingerprint(entry)
  local parts = {}
  for i, text in ipairs(entry[2]) do parts[i] = #text .. ':' .. text:sub(1, 64) end
  return entry[1] .. '=' .. redis.sha1hex(table.concat(parts))
end

local function only_grown()
  local grown, added = stream.length - seen.length, stream['entries-added']
  return stream.first == padded(seen.first) and grown >= 0 and (seen.added < 0 or added == seen.added + grown)
end

-- Redis gives a stream no identity. But its IDs and counters never go back, and its
-- entries never change. So the entries in the mark must be as they were or gone, and
-- one of them must be there if the step rests on entries that earlier steps have read.
local function is_same_stream()
  if stream.last < padded(seen.last) or stream.first and stream.first < padded(seen.first) then return false end
  local added = stream['entries-added'] or 0
  if seen.added >= 0 and (added < seen.added or added - stream.length < seen.added - seen.length) then return false end
  if not (cut.measured and seen.mark) then return true end

  if only_grown() and stream.nodes < seen.nodes then return false end
  local found = false
  for marked, id in seen.mark:gmatch('((%S+)=%x+)') do
    local entry = redis.call('XRANGE', key, id, id)[1]
    if entry and fingerprint(entry) ~= marked then return false end
    found = found or entry
  end
  return found or cut.max_bytes -- with the first entry gone, that cut measures afresh
end

local function size(entry)
  local bytes = 0
  for _, text in ipairs(entry[2]) do bytes = bytes + #text end
  return bytes
end

-- Returns the IDs and sizes of up to `count` entries below `stop`. They are fetched a
-- few at a time, since the stream's average says nothing of how large these ones are.
local function read_page(from, stop, count)
  local page, sizes, bytes = {}, {}, 0
  count = math.min(count, cut.page)
  repeat
    local entries = redis.call('XRANGE', key, from, '(' .. stop, 'COUNT', math.min(count - #page, FETCH))
    for _, entry in ipairs(entries) do
      page[#page + 1], sizes[#sizes + 1] = entry[1], size(entry)
      bytes, from = bytes + sizes[#sizes], '(' .. entry[1]
    end
  until #entries < FETCH or #page == count or bytes >= PAGE_BYTES
  step.work = step.work + #page
  return page, sizes
end

-- As leastStored in outline.go and entryBytes in size.go.
local function least_stored(entry)
  local bytes = 8
  for i = 2, #entry[2], 2 do
    local length = #entry[2][i]
    bytes = bytes + (length > 20 and length or math.floor(length / 2))
  end
  return bytes
end

-- Adds up the least that entries take, from `resume` back towards the oldest.
local function read_back()
  local from, count, bytes = cut.resume, 0, 0
  local enough = math.min(cut.read_bytes, PAGE_BYTES)
  repeat
    local entries = redis.call('XREVRANGE', key, from, '-', 'COUNT', math.min(cut.read - count, FETCH))
    for _, entry in ipairs(entries) do
      if bytes >= enough then break end
      count, bytes, from = count + 1, bytes + least_stored(entry), '(' .. entry[1]
      step['read-to'] = entry[1]
    end
  until #entries < FETCH or count == cut.read or bytes >= enough
  step.read, step['read-bytes'], step.work = count, bytes, count
end

-- Returns the lowest ID that a group still needs, and that group. A pending
-- record whose entry is gone already holds nothing back.
local function floor()
  local lowest, holder = below, nil
  for _, group in ipairs(groups) do
    local needed = group.undelivered
    local pending = group.pending > 0 and redis.call('XPENDING', key, group.name, stream.first, '+', 1)[1]
    if pending and padded(pending[1]) < needed then needed = padded(pending[1]) end
    if needed < lowest then lowest, holder = needed, group.name end
  end
  return lowest, holder
end

-- Removes some of the oldest entries: at most `most`, all below `stop`. Whole
-- nodes go unread, so only the rest of one node is ever read to find an exact cut.
local function remove(stop, most, exact)
  local options = {}
  if cut.references == 'delref' then
    options = {'DELREF'} -- with "~", replicas would diverge
  else
    local n = redis.call('XTRIM', key, 'MINID', '~', stop, 'LIMIT', most)
    if n > 0 or not exact then return n end
  end
  local page = read_page('-', stop, most)
  if #page == 0 then return 0 end
  -- Not MINID: Redis 6.2.6 trims past it in a node whose IDs are 25 days apart.
  return redis.call('XTRIM', key, 'MAXLEN', '=', stream.length - #page, unpack(options))
end

-- Removes up to `most` entries below `limit`, and returns whether more may follow.
-- No trim crosses a group's position, so a group had read all of it or none of
-- it, and its loss is exact without counting entries.
local function trim(limit, most)
  for _ = 1, ROUNDS do
    if not stream.first or stream.first >= limit then return false end
    if cut.max_bytes and stream.nodes == 1 then return false end -- part of a node frees nothing
    if step.removed == most then return true end -- LIMIT 0 would mean no limit
    local stop, exact, behind = limit, cut.exact or stream.length - cut.keep >= SLACK, {}
    for _, group in ipairs(groups) do
      if group.undelivered <= stream.first then
        behind[#behind + 1] = group
      elseif group.undelivered < stop then
        stop, exact = group.undelivered, true
      end
    end
    local n = remove(stop, most - step.removed, exact)
    if n == 0 then return false end
    step.removed = step.removed + n
    for _, group in ipairs(behind) do group.lost = group.lost + n end
    read_stream()
  end
  return true
end

-- Does what ACKED does behind an entry that is still pending, a page at a time:
-- XTRIM would walk the whole backlog in one go. Returns whether more may follow.
local function remove_acknowledged()
  local stop = below
  for _, group in ipairs(groups) do
    if group.undelivered < stop then stop = group.undelivered end
  end
  if stop <= stream.first then return false end
  local page, length = read_page(cut.resume or '-', stop, cut.page), stream.length
  for _, id in ipairs(page) do
    if length > cut.keep and redis.call('XDELEX', key, 'ACKED', 'IDS', 1, id)[1] == 1 then
      length, step.removed = length - 1, step.removed + 1
    end
    step.resume = '(' .. id
  end
  read_stream()
  return #page > 0
end

-- The most that removing entries can free is twice their bytes, and this much for
-- each node that goes with them: its header, its index and what was deleted from it.
local NODE_OVERHEAD, NODE_BYTES = 5120, 4096

local function name_bytes()
  local bytes = 0
  for _, list in ipairs(by_name(redis.call('XINFO', 'STREAM', key, 'FULL', 'COUNT', 1)).groups) do
    local group = by_name(list)
    bytes, step.work = bytes + #group.name, step.work + #group.consumers
    for _, consumer in ipairs(group.consumers) do bytes = bytes + #by_name(consumer).name end
  end
  return bytes
end

-- Returns by how many bytes the entries exceed max_bytes, at least. MEMORY USAGE also counts
-- records that no trim frees, so the most that they can take comes off. Where that cannot
-- be told it returns 0: Redis does not show how long an idempotent producer's IDs are.
local function measure()
  step.bytes = redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
  step.work = step.work + stream.nodes
  local bounds, surplus, consumers = cut.bounds, step.bytes - cut.max_bytes, 0
  for _, group in ipairs(groups) do
    consumers = consumers + group.consumers
    surplus = surplus - bounds.group - group.consumers * bounds.consumer - group.pending * bounds.pending
  end
  if surplus <= 0 or consumers > bounds.most_consumers or (stream['pids-tracked'] or 0) > 0 then return 0 end
  return #groups == 0 and surplus or surplus - name_bytes() * bounds.name_byte
end

-- Returns how many of the oldest entries can go without freeing more than `surplus`
-- bytes too many, and their size. That is at least a node's worth, since less frees nothing.
local function weigh(surplus, limit, most)
  local count, bytes, _, sizes = 0, 0, read_page('-', limit, most)
  for _, entry_size in ipairs(sizes) do
    local with_entry = bytes + entry_size
    local in_first_node = count == 0 or count < stream.length / stream.nodes and with_entry < NODE_BYTES
    if 2 * bytes + count * NODE_OVERHEAD >= surplus and not in_first_node then break end
    count, bytes = count + 1, with_entry
  end
  return count, bytes
end

local function exceeds_limit()
  return stream.length > cut.keep and stream.first < below
end

local function run()
  if not is_same_stream() then return 'replaced' end
  if cut.read then
    read_back()
    return 'done'
  end
  if cut.aged and not is_time(stream.first or stream.last) then return 'ids_not_time' end
  if cut.unlink then
    if #groups > 0 or stream.last ~= padded(seen.last) or stream.last >= below then return 'done' end
    redis.call('UNLINK', key)
    step.removed, stream.length, stream.first = stream.length, 0, nil
    return 'unlinked'
  end
  if not exceeds_limit() then return 'done' end

  local surplus = cut.surplus -- carried over, since measuring a long stream costs as much as many steps
  if cut.max_bytes then
    if surplus <= 0 or not only_grown() then surplus = measure() end
    if surplus <= 0 or stream.nodes == 1 then return 'done' end
  end

  if cut.protect and #groups == 0 then return 'no_groups' end
  local limit, holder = below, nil
  if cut.protect or cut.references == 'acked' then limit, holder = floor() end

  local most, more = math.min(cut.step, stream.length - cut.keep), false
  if stream.first >= limit then
    more = cut.references == 'acked' and not cut.measured and remove_acknowledged()
  elseif cut.max_bytes then
    local nodes, count, bytes = stream.nodes, weigh(surplus, limit, most)
    trim(limit, count)
    step.surplus = surplus - 2 * bytes - (nodes - stream.nodes) * NODE_OVERHEAD
    more = true
  else
    more = trim(limit, most) or stream.first and stream.first >= limit
  end

  if not exceeds_limit() then return 'done' end
  if more then return 'more' end
  if stream.first < limit then return 'done' end -- within SLACK
  step.blocker = holder
  return 'unacked'
end

local reply = {}

local function add(fields, ...)
  for _, name in ipairs({...}) do
    local value = fields[name]
    if value then
      reply[#reply + 1] = name
      reply[#reply + 1] = type(value) == 'number' and string.format('%.0f', value) or value
    end
  end
end

if cut.tidy then drop_empty_node() end
read_stream()
read_groups()
step.outcome = run()
if step.removed > 0 and #groups > 0 then read_groups() end -- for lag, and pending after DELREF

if cut.measured and stream.first then
  local inner = redis.call('XRANGE', key, step['read-to'] or below, '+', 'COUNT', 1)[1] -- a queue deletes at both ends
  step.mark = fingerprint(stream['first-entry']) .. ' ' .. fingerprint(stream['last-entry'])
  if inner then step.mark = step.mark .. ' ' .. fingerprint(inner) end
end

stream['first-entry'] = stream.first
add(step, 'outcome', 'removed', 'work', 'blocker', 'resume', 'bytes', 'surplus', 'mark', 'read', 'read-to', 'read-bytes')
add(stream, 'length', 'radix-tree-keys', 'first-entry', 'last-generated-id', 'entries-added', 'max-deleted-entry-id', 'pids-tracked')
for _, group in ipairs(groups) do
  add(group, 'name', 'consumers', 'pending', 'last-delivered-id', 'entries-read', 'lag', 'lost')
end
return reply
