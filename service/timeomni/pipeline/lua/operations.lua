-- The operations, one for each method of the broker.

local MOST_AT_ONCE = 256 -- tickets of one queue that a call goes through
local MOST_LEFT = 64 -- entries of one line that a call leaves to other workers before it tries the next line
local operations = {}

-- Returns the job's state, or 'memory', or the work ahead of it where that is too much.
function operations.submit()
  local existing = load(args.id)
  if existing then return state(existing) end
  local held, held_by = balance('bytes')
  if held + args.held + args.reserve * (held_by[args.owner] or 0) > args.room_bytes then return 'memory' end

  local lane, ahead, cost = args.model .. ':' .. args.lane, 0, 0
  local _, backlogs = balance(lane)
  for _, backlog in pairs(backlogs) do ahead = ahead + math.min(backlog, backlogs[args.owner] or 0) end
  if ahead > args.room_cost then
    for _, part in ipairs(args.costs) do cost = cost + part end
    call('INCRBY', 'timeomni:refused:' .. lane, whole(cost))
    call('PEXPIRE', 'timeomni:refused:' .. lane, args.remember_ms, 'NX')
    return ahead
  end

  local key, due = job_key(args.id), string.format('%.3f', now + args.timeout_s)
  call('HSET', key, 'id', args.id, 'format', args.format, 'model', args.model, 'lane', args.lane, 'record', ARGV[3],
    'owner', args.owner, 'pinned', args.pinned, 'series', args.series, 'keep_s', args.keep_s, 'channel', args.channel,
    'overdue', args.overdue, 'status', 'queued', 'problem', '', 'due', due, 'done', 0, 'cost_left', 0, 'held', 0)
  call('ZADD', DUE, due, args.id)
  local input = { 'costs', cjson.encode(args.costs) }
  for number = 1, #args.costs do input[2 * number + 1], input[2 * number + 2] = input_name(number), ARGV[3 + number] end
  call_with_all('HSET', key .. ':chunks', input)
  local job = as_table(call('HGETALL', key))
  account(job, 0, args.held)
  start(job, args.pinned)
  return state(job)
end

function operations.state() return state(load(args.id)) end

-- An ended job whose answers fit in one reply goes out with them, and is forgotten.
function operations.collect()
  local job, key = load(args.id), job_key(args.id) .. ':answers'
  if not job or is_open(job) or call('LLEN', key) > args.most then return { state(job), false } end
  local ended, answers = state(job), call('LRANGE', key, 0, -1)
  forget(job)
  return { ended, answers }
end

function operations.finish()
  local job = load(args.id)
  if job then finish(job, args.status, args.problem) end
end

function operations.forget()
  local job = load(args.id)
  if job then forget(job) end
end

-- An entry names one payload, or several shares with commas between them.
local function names_in(chunk)
  local names = {}
  for name in chunk:gmatch('[^,]+') do names[#names + 1] = name end
  return unpack(names)
end

local function delivery(ticket, entry, deaths)
  local key = job_key(entry.job)
  local stored_as = entry.chunk:sub(1, 3) == 'in:' and call('HGET', key, 'input_format') or entry.format
  return { ticket, entry.job, entry.run, entry.chunk, entry.crashes + deaths, string.format('%.6f', now - entry.since),
    tonumber(stored_as), call('HMGET', key .. ':chunks', names_in(entry.chunk)) }
end

-- The delivery of a ticket that its worker has stopped renewing, if this worker may have it.
local function take_over(queue, ticket, deaths)
  local _, old_entry = opened(call('XCLAIM', queue.stream, GROUP, CONSUMER, 0, ticket)[1])
  local text = call('HGET', queue.hand, ticket)
  local entry = old_entry or cjson.decode(text)
  local verdict = judge(entry, queue.stage)
  if verdict == 'take' then return delivery(ticket, entry, deaths) end
  if verdict == 'leave' then push(queue, entry.owner, { text }, entry.cost) end
  retire(queue, ticket)
end

-- A batch, the id after which the stream has news, and whether only other workers' chunks wait.
local function take_from(queue)
  if call('XLEN', queue.stream) == 0 then return {}, '0', false end
  local stale = call('XPENDING', queue.stream, GROUP, 'IDLE', args.takeover_ms, '-', '+', 1)[1]
  local taken_over = stale and take_over(queue, stale[1], stale[4])
  if taken_over then return { taken_over }, '0', false end -- a dead worker may have left more

  local batch, spent, drawn, left, last = {}, 0, 0, {}, last_drawn(queue)
  local function has_more(owner)
    return not left[owner] or left[owner] < math.min(call('LLEN', line_of(queue, owner)), MOST_LEFT)
  end
  while drawn < MOST_AT_ONCE do
    local ticket, old_entry = ticket_after(queue, last)
    if not ticket then break end
    local owner, entry = nil, old_entry
    if not old_entry then owner, entry = next_in_turn(queue, has_more) end
    -- While an old worker can do an old entry, starting its job again would only make it wait for all the new roles.
    if not entry or (old_entry and is_served(args.model, queue.stage, nil, args.format)) then return batch, last, true end
    -- A chunk that may have killed a worker travels alone.
    if batch[1] and (batch[1][5] > 0 or tonumber(entry.crashes) > 0 or spent + entry.cost > args.cost) then break end

    local verdict = judge(entry, queue.stage) -- an old entry's job starts again, so that entry is always dropped
    if verdict == 'leave' then
      call('LMOVE', line_of(queue, owner), line_of(queue, owner), 'LEFT', 'RIGHT')
      left[owner] = (left[owner] or 0) + 1
    else
      if old_entry then draw(queue, ticket) else draw_for(queue, ticket, owner) end
      if verdict == 'take' then
        batch[#batch + 1], spent = delivery(ticket, entry, 0), spent + entry.cost
        call('ZINCRBY', queue.turns, whole(entry.cost), owner)
      else
        retire(queue, ticket)
      end
      last, drawn = ticket, drawn + 1
    end
  end
  return batch, stale and '0' or last, false
end

-- Returns the number of a queue and a batch from it, else 0, or -1 where only other workers' chunks were met.
-- Then, for each queue that it looked at, the id after which there is news.
function operations.take()
  local seen, idle = {}, 0
  for number, named in ipairs(args.queues) do
    local batch, last, only_others = take_from(queue_of(args.model, named[1], named[2]))
    seen[number] = last
    if batch[1] then return { number, batch, seen } end
    if only_others then idle = -1 end
  end
  return { idle, {}, seen }
end

-- Note a painted share. With the last of its group, returns them all as one chunk.
local function gather(key, share, chunk)
  local field = 'shares:' .. share.group
  local group = cjson.decode(call('HGET', key, field) or '{"names": [], "cost": 0}')
  group.names[#group.names + 1], group.cost = chunk[1], group.cost + chunk[2]
  call('HSET', key, field, cjson.encode(group))
  return #group.names == share.count and { table.concat(group.names, ','), group.cost }
end

function operations.settle()
  local payloads = 2
  for _, outcome in ipairs(args.outcomes) do
    local first = retire(queue_of(args.model, outcome.stage, outcome.lane), outcome.ticket)
    local job = first and open_job(outcome.job, outcome.run)
    if job then
      local key = job_key(job.id)
      if outcome.chunk:sub(1, 3) ~= 'in:' then call('HDEL', key .. ':chunks', names_in(outcome.chunk)) end
      for number, onward in ipairs(outcome.onward) do
        local name = whole(call('HINCRBY', key, 'chunks_made', 1))
        call('HSET', key .. ':chunks', name, ARGV[payloads + number])
        local chunk = { name, onward.cost }
        if onward.share then chunk = gather(key .. ':chunks', onward.share, chunk) end
        if chunk then enqueue(job, onward.stage, { chunk }, outcome.crashes) end
      end
      if outcome.problem ~= '' then finish(job, 'failed', outcome.problem) end
      if outcome.answered > 0 then
        call('RPUSH', key .. ':answers', ARGV[payloads + 1])
        call('HINCRBY', key, 'answer_bytes', #ARGV[payloads + 1])
        account(job, job.cost_left - outcome.cost, job.held)
        if call('HINCRBY', key, 'done', outcome.answered) == tonumber(job.series) then finish(job, 'succeeded') end
      end
    end
    payloads = payloads + #outcome.onward + (outcome.answered > 0 and 1 or 0)
  end
end

function operations.beat()
  local expires = now + args.lifetime_s
  call('HSET', WORKERS, args.worker, cjson.encode({ beat = args.beat, expires = expires, format = args.format }))
  for _, held in ipairs(args.holding) do
    call('XCLAIM', queue_of(args.model, held[1], held[2]).stream, GROUP, CONSUMER, 0, held[3], 'JUSTID')
  end
end

function operations.leave() call('HDEL', WORKERS, args.worker) end

-- Drop ended jobs' entries from the front of each line, since the queue may have no worker to do it.
local function sweep(queue)
  local function has_ended(_, entry) return tonumber(entry.format) <= args.format and not open_job(entry.job, entry.run) end
  recover_strays(queue)
  local last = last_drawn(queue)
  for _ = 1, MOST_AT_ONCE do
    local ticket, old_entry = ticket_after(queue, last)
    if old_entry and has_ended(nil, old_entry) then
      draw(queue, ticket)
    else
      local owner = ticket and not old_entry and next_in_turn(queue, has_ended)
      if not owner then return end
      draw_for(queue, ticket, owner)
    end
    retire(queue, ticket)
  end
end

-- The heartbeats. Then for each model and lane: its backlog, that by owner, refused work, and each stage's chunks and work.
-- An account's balance, and each owner's part as a pair, since a reply can hold only lists.
local function listed_balance(account)
  local total, parts = balance(account)
  local owners = {}
  for owner, part in pairs(parts) do owners[#owners + 1] = { owner, part } end
  return total, owners
end

function operations.census()
  for _, id in ipairs(call('ZRANGEBYSCORE', DUE, '-inf', now, 'LIMIT', 0, 2000)) do load(id) end
  local counts = {}
  for _, model in ipairs(args.models) do
    for _, lane in ipairs(args.lanes) do
      local queues = {}
      for number, stage in ipairs(args.stages) do
        local queue = queue_of(model, stage, lane)
        if call('XLEN', queue.stream) > 0 then sweep(queue) end
        queues[number] = { call('XLEN', queue.stream), call('HGET', LEDGER, queue.name) }
      end
      local backlog, owners = listed_balance(model .. ':' .. lane)
      counts[#counts + 1] = { backlog, owners, call('GET', 'timeomni:refused:' .. model .. ':' .. lane), queues }
    end
  end
  local _, held = listed_balance('bytes')
  return { live_workers(), counts, held }
end

-- A full Redis refuses a script only at its first write, and allows a deletion. All but new work must go on, to free it.
if ARGV[1] ~= 'submit' then call('HDEL', WORKERS, '') end
local reply = operations[ARGV[1]]()
for _, id in ipairs(args.collected) do
  local job = load(id)
  if job then forget(job) end
end
return reply
