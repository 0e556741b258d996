-- One short step of one cut. Go has decided on the cut; Redis runs this atomically, so
-- it checks again what others can change meanwhile: that the key holds the same stream,
-- what the groups still need, the size, and that the archive has what is to go.
-- script.go defines ARGV[1] and the constants that are missing here, and reads the reply.

local key, cut = KEYS[1], cjson.decode(ARGV[1])
local seen = cut.seen

local FETCH = 16 -- entries in one read

-- Lua's numbers would round an ID, so each part is padded to 20 digits. Such IDs
-- compare rightly as strings, and Redis reads them as they are.

local TOP = '18446744073709551615'
local ZEROS = '00000000000000000000'

local function padded(id)
  local dash = id:find('-', 1, true)
  return ZEROS:sub(dash) .. id:sub(1, dash) .. ZEROS:sub(#id - dash + 1) .. id:sub(dash + 1)
end

local function increment(digits)
  local head, digit, nines = digits:match('^(%d-)([0-8])(9*)$')
  return head .. (digit + 1) .. string.rep('0', #nines)
end

local function after(id)
  local ms, seq = id:sub(1, 20), id:sub(22)
  if seq ~= TOP then return ms .. '-' .. increment(seq) end
  if ms ~= TOP then return increment(ms) .. '-' .. ZEROS end
  return id
end

local function by_name(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

local reply = {} -- names and values in turn

local function add(name, value)
  if value then
    reply[#reply + 1] = name
    reply[#reply + 1] = value
  end
end

local stream, groups, column
local step = {removed = 0, work = 0, trims = 0}
local below = padded(cut.below)
local copied = 0 -- bytes of entries that have come into the script

local function size(entry)
  local bytes = 0
  for _, text in ipairs(entry[2]) do bytes = bytes + #text end
  return bytes
end

local function read_stream()
  stream = by_name(redis.call('XINFO', 'STREAM', key))
  stream.nodes = stream['radix-tree-keys']
  stream.last = padded(stream['last-generated-id'])
  stream.first = stream['first-entry'] and padded(stream['first-entry'][1])
end

-- There may be thousands of groups, so each stays the list that Redis gave.
local function read_groups()
  groups, column = redis.call('XINFO', 'GROUPS', key), {}
  for i = 1, #(groups[1] or {}), 2 do column[groups[1][i]] = i + 1 end
end

-- Drops a first node that has no entry left, which Redis 8.8.0 could not load from a dump.
-- That can wait if Redis refuses writes just now.
local function drop_empty_node()
  local oldest = redis.call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
  redis.pcall('XTRIM', key, 'MINID', '~', oldest and oldest[1] or TOP .. '-' .. TOP)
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

  if only_grown() and stream.nodes < seen.nodes then return false end -- additions alone take no node away
  local found = false
  for marked, id in seen.mark:gmatch('((%S+)=%x+)') do
    local entry = redis.call('XRANGE', key, id, id)[1]
    if entry and fingerprint(entry) ~= marked then return false end
    found = found or entry
  end
  return found or cut.max_bytes -- with the first entry gone, that cut measures afresh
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
  step.work, copied = step.work + #page, copied + bytes
  return page, sizes
end

-- Adds a page of entries to the reply, from `resume` back towards the oldest, and returns the last one's ID.
local function read_back()
  local from, count, last = cut.resume, 0, nil
  repeat
    local entries = redis.call('XREVRANGE', key, from, '-', 'COUNT', math.min(cut.read - count, FETCH))
    for _, entry in ipairs(entries) do
      if copied >= PAGE_BYTES then break end
      add('entry', entry)
      copied, count, last, from = copied + size(entry), count + 1, entry[1], '(' .. entry[1]
    end
  until #entries < FETCH or count == cut.read or copied >= PAGE_BYTES
  step.work = count
  return last
end

local function delivered(group) return padded(group[column['last-delivered-id']]) end

-- Returns the lowest ID that a group still needs, and that group. A pending
-- record whose entry is gone already holds nothing back.
local function floor()
  local lowest, holder = below, nil
  for _, group in ipairs(groups) do
    local name, needed, position = group[column.name], lowest, delivered(group)
    if position < needed then needed = after(position) end
    if group[column.pending] > 0 and stream.first < needed then
      local pending = redis.call('XPENDING', key, name, stream.first, '(' .. needed, 1)[1]
      if pending then needed = padded(pending[1]) end
    end
    if needed ~= lowest then lowest, holder = needed, name end
  end
  return lowest, holder
end

-- Returns the last delivered IDs that lie among the entries below `limit`, in order.
local function positions_below(limit)
  local positions = {}
  if cut.held then return positions end -- the limit lies at or before them all
  for _, group in ipairs(groups) do
    local position = delivered(group)
    if position >= stream.first and position < limit then positions[#positions + 1] = position end
  end
  table.sort(positions)
  return positions
end

-- Removes some of the oldest entries: at most `most`, all below `stop`. Whole
-- nodes go unread, so only the rest of one node is ever read to find an exact cut.
local function remove(stop, most, exact)
  local options = {}
  if cut.delref then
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

-- Returns the ID below which the next trim must stay. No trim crosses one of the groups' `positions`,
-- so a group had read all of it or none of it, and its loss is exact without counting entries.
local function next_stop(limit, positions)
  positions.ahead = positions.ahead or 1
  while positions[positions.ahead] and positions[positions.ahead] < stream.first do positions.ahead = positions.ahead + 1 end
  return positions[positions.ahead] and after(positions[positions.ahead]) or limit
end

local function note_trim(n)
  step.removed, step.trims = step.removed + n, step.trims + 1
  add('trim-from', stream.first)
  add('trimmed', n)
  read_stream()
  if stream.first then copied = copied + size(stream['first-entry']) + size(stream['last-entry']) end
end

-- Removes entries below `limit` until the step has removed `most`, and returns whether more may follow.
local function trim(limit, most, positions)
  while step.trims < cut.trims do
    if not stream.first or stream.first >= limit then return false end
    if cut.max_bytes and stream.nodes == 1 then return false end -- part of a node frees nothing
    if step.removed == most then return true end -- LIMIT 0 would mean no limit
    local stop = next_stop(limit, positions)
    local n = remove(stop, most - step.removed, cut.exact or stop < limit or stream.length - cut.keep >= SPARE)
    if n == 0 then return false end
    note_trim(n)
    if copied >= 4 * PAGE_BYTES then break end
  end
  return true
end

-- Does what ACKED does behind an entry that is still pending, a page at a time:
-- XTRIM would walk the whole backlog in one go. Returns whether more may follow.
local function remove_acknowledged()
  local stop = below
  for _, group in ipairs(groups) do
    if delivered(group) < stop then stop = after(delivered(group)) end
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
local NODE_BYTES, INDEX_BYTES = 4096, 1024
local NODE_OVERHEAD = NODE_BYTES + INDEX_BYTES

local function usage(samples) return redis.call('MEMORY', 'USAGE', key, 'SAMPLES', samples) end

local function count_records()
  local consumers, pending = 0, 0
  for _, group in ipairs(groups) do
    consumers, pending = consumers + group[column.consumers], pending + group[column.pending]
  end
  return consumers, pending
end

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
  if not step.bytes then step.work = step.work + stream.nodes end -- a second walk finds them in the processor's cache
  step.bytes, step.measured_at = usage(0), step.removed
  local consumers, pending = count_records()
  local surplus = step.bytes - cut.max_bytes - #groups * GROUP_BYTES - consumers * CONSUMER_BYTES - pending * PENDING_BYTES
  if surplus <= 0 or consumers > MOST_CONSUMERS or (stream['pids-tracked'] or 0) > 0 then return 0 end
  return #groups == 0 and surplus or surplus - name_bytes() * NAME_BYTES
end

-- Returns how many of the oldest entries can go without freeing more than `surplus`
-- bytes too many, and their size. That is at least a node's worth, since less frees nothing.
local function weigh(surplus, limit, most)
  local enough = math.ceil(math.max(surplus / NODE_OVERHEAD, stream.length / stream.nodes))
  local count, bytes, _, sizes = 0, 0, read_page('-', limit, math.min(most, enough))
  for _, entry_size in ipairs(sizes) do
    local with_entry = bytes + entry_size
    local in_first_node = count == 0 or count < stream.length / stream.nodes and with_entry < NODE_BYTES
    if 2 * bytes + count * NODE_OVERHEAD >= surplus and not in_first_node then break end
    count, bytes = count + 1, with_entry
  end
  return count, bytes
end

-- Reads and removes up to `most` entries. Returns the most that this has freed, and whether all could go.
local function read_and_trim(surplus, limit, most, positions)
  local nodes, count, bytes = stream.nodes, weigh(surplus, limit, most)
  local goal = step.removed + count
  trim(limit, goal, positions)
  return 2 * bytes + (nodes - stream.nodes) * NODE_OVERHEAD, count > 0 and step.removed == goal
end

-- Drops the first node if it lies below `stop` and has at most `most` entries, and returns how many it had.
-- Redis does not show that beforehand, and a LIMIT with room to spare could take further nodes, of any size.
local function drop_node(stop, most)
  for limit = 1, most do
    local n = redis.call('XTRIM', key, 'MINID', '~', stop, 'LIMIT', limit)
    if n > 0 then return n end
  end
  return 0
end

-- Drops nodes unread, until they may have freed `surplus` bytes or had `most` entries. Returns the most that they have freed.
-- A server that samples takes every node but the last to be like the first, which shows the size of that.
-- One that does not gives the true size, before and after.
local function drop_nodes(surplus, stop, most)
  local count, freed, nodes, before = 0, 0, stream.nodes, usage(1)
  local samples, usual = before ~= usage(cut.page), math.ceil(stream.length / stream.nodes)
  while freed < surplus and count < most and nodes > 1 do
    local n = drop_node(stop, math.min(2 * usual, stream.length - count - cut.keep))
    if n == 0 then break end
    local now = usage(1)
    freed = freed + math.max(before / (nodes - 1) + INDEX_BYTES, samples and 0 or before - now)
    count, nodes, before = count + n, nodes - 1, now
  end
  if count > 0 then note_trim(count) end
  return math.ceil(freed)
end

-- Removes about `most` entries below `limit`, and returns whether more may follow. Its caution leaves
-- some of a surplus over, so it measures again for as long as that keeps the step short.
local function trim_surplus(surplus, limit, most)
  local positions = positions_below(limit)
  local few_records = #groups + count_records() < SPARE -- MEMORY USAGE may walk them all
  repeat
    local freed, may_go_on = 0, true
    if few_records and not cut.delref then freed = drop_nodes(surplus, next_stop(limit, positions), most - step.removed) end
    if freed == 0 then freed, may_go_on = read_and_trim(surplus, limit, most - step.removed, positions) end
    surplus = surplus - freed
    if surplus <= 0 and few_records and stream.nodes < 2 * cut.page then
      surplus = measure()
      if surplus <= 0 then return false end
    end
  until surplus <= 0 or not may_go_on or step.removed >= most or step.trims >= cut.trims or copied >= 4 * PAGE_BYTES
  step.surplus = surplus
  return true
end

-- Under `archive`, only entries up to cut.copy.last can go. copy.go defines the rest of ARGV.

local DIGEST = 16 -- characters for each entry in ARGV[2]
local REKEYING = {'rename', 'renamenx', 'restore', 'restore-asking', 'move', 'copy', 'swapdb', 'xsetid', 'debug', 'config|resetstat'}

-- No entry may go unless the copy has it, and the key may have been given another stream with the same IDs
-- since the copy was read. compare_entries rules that out by hashing each entry, which costs Redis more than
-- all the rest of a step. The stamp exists to spare it that: while the stamp holds, no entry is hashed.
--
-- Returns a text that changes when the server's data starts afresh, or any key may have been given old
-- entries other than by XADD. Also returns how many XADDs the server has run. Both are nil if INFO does not tell.
local function take_stamp()
  local calls, replication = redis.pcall('INFO', 'commandstats'), redis.pcall('INFO', 'replication')
  if type(calls) ~= 'string' or type(replication) ~= 'string' then return nil end
  local function line_of(name)
    local at = calls:find('cmdstat_' .. name, 1, true)
    return at and calls:match('%S+', at)
  end
  local parts, xadds = {replication:match('master_replid:%x+')}, (line_of('xadd:') or ''):match('calls=(%d+)') or 0
  if #parts == 0 or not line_of('xinfo') then return nil end
  for _, name in ipairs(REKEYING) do parts[#parts + 1] = line_of(name .. ':') end
  return redis.sha1hex(table.concat(parts)), tonumber(xadds)
end

-- A stream that is longer than all XADDs since the copy was read could make it is the one that was read.
local function is_stream_of_copy()
  if not cut.copy.stamp then return false end
  local stamp, xadds = take_stamp()
  return stamp == cut.copy.stamp and xadds >= cut.copy.xadds and xadds - cut.copy.xadds < stream.length
end

-- Lowers `stop` to the first entry that the copy does not have byte for byte, or to the end of a page.
local function compare_entries(stop)
  local from, at, count, bytes = '-', 1, 0, 0
  repeat
    local entries = redis.call('XRANGE', key, from, '(' .. stop, 'COUNT', cut.copy.fetch)
    step.work = step.work + #entries
    for _, entry in ipairs(entries) do
      local packed = cmsgpack.pack(entry)
      at = ARGV[2]:find(redis.sha1hex(packed):sub(1, DIGEST), at, true) -- past those that have been deleted
      if not at or count == COMPARED or bytes >= PAGE_BYTES then return padded(entry[1]) end
      at, count, bytes = at + DIGEST, count + 1, bytes + #packed
    end
    if #entries < cut.copy.fetch then return stop end
    from = '(' .. entries[#entries][1]
  until false
end

-- Lowers `stop` to the first entry that a group has not finished, though the copy does not say so.
local function compare_groups(stop)
  local named = {}
  for i = 3, #ARGV, 3 do named[ARGV[i]] = i end
  for _, group in ipairs(groups) do
    local i = named[group[column.name]]
    local position, known = padded(i and ARGV[i + 1] or TOP .. '-' .. TOP), i and ARGV[i + 2] or ''
    if delivered(group) < position and delivered(group) < stop and stream.first <= position then stop = after(delivered(group)) end
    if group[column.pending] > 0 and stream.first < stop then
      local is_known, count = {}, 0
      for id in known:gmatch('%S+') do is_known[id], count = true, count + 1 end
      step.work = step.work + count
      for _, record in ipairs(redis.call('XPENDING', key, group[column.name], stream.first, position, count + 1)) do
        if not is_known[record[1]] and padded(record[1]) < stop then stop = padded(record[1]) end
      end
    end
  end
  return stop
end

-- Lowers `limit` to where the copy ends, or is out of date.
local function within_copy(limit)
  if not cut.copy then return stream.first end
  local stop = after(padded(cut.copy.last))
  if limit < stop then stop = limit end
  if stream.first < stop and not cut.held then stop = compare_groups(stop) end
  if stream.first < stop and not is_stream_of_copy() then stop = compare_entries(stop) end
  return stop
end

-- Tells Go what to copy. A short stream is compared faster than a stamp is taken.
local function want(limit, surplus)
  step.want_below, step.want_bytes = limit, cut.max_bytes and surplus
  if stream.length > COMPARED then step.stamp, step.xadds = take_stamp() end
  return 'archive'
end

local function exceeds_limit()
  return stream.length > cut.keep and stream.first < below
end

local function run()
  if not is_same_stream() then return 'replaced' end
  if cut.read then
    step.read_to = read_back()
    return 'done'
  end
  if cut.idle and (after(stream.last) ~= below or cut.unlink and #groups > 0) then return 'done' end
  if cut.unlink and not (cut.archive and stream.length > 0) then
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
  if cut.held then limit, holder = floor() end
  if cut.archive and stream.first < limit then
    local stop = within_copy(limit)
    if stop <= stream.first then return want(limit, surplus) end
    limit = stop
  end

  local most, more = math.min(cut.step, stream.length - cut.keep), false
  if stream.first >= limit then
    more = cut.thins and remove_acknowledged()
  elseif cut.max_bytes then
    if not trim_surplus(surplus, limit, math.min(most, cut.page)) then return 'done' end
    more = true
  else
    more = trim(limit, most, positions_below(limit)) or stream.first and stream.first >= limit
  end

  if not exceeds_limit() then return cut.unlink and 'more' or 'done' end
  if more then return 'more' end
  if stream.first < limit then return 'done' end -- within SPARE
  step.blocker = holder
  return 'unacked'
end

if cut.tidy then drop_empty_node() end
read_stream()
read_groups()
step.outcome = run()
if cut.delref and step.removed > 0 then read_groups() end -- it has taken pending records too

if cut.measured and stream.first then
  local inner = redis.call('XRANGE', key, step.read_to or below, '+', 'COUNT', 1)[1] -- a queue deletes at both ends
  step.mark = fingerprint(stream['first-entry']) .. ' ' .. fingerprint(stream['last-entry'])
  if inner then step.mark = step.mark .. ' ' .. fingerprint(inner) end
end

stream['first-entry'] = stream.first
for _, name in ipairs({'outcome', 'removed', 'work', 'blocker', 'resume', 'bytes', 'measured_at', 'surplus', 'mark',
  'want_below', 'want_bytes', 'stamp', 'xadds'}) do add(name, step[name]) end
for _, name in ipairs({'length', 'radix-tree-keys', 'first-entry', 'last-generated-id', 'entries-added', 'max-deleted-entry-id', 'pids-tracked'}) do
  add(name, stream[name])
end
for _, group in ipairs(groups) do reply[#reply + 1] = group end
return reply
