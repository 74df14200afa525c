-- The program that ../../bench.py times. The bare side uses libuv's pipes and callbacks, and nothing of `vim.lsp`.

local compactd = require("compactd")
local task = require("compactd.task")

local client_store, bare_store, config, turns, text = unpack(arg)
local question, answer = { { role = "user", content = text } }, { { role = "assistant", content = text } }

local stdin, stdout, unread, on_result = vim.uv.new_pipe(), vim.uv.new_pipe(), "", nil
vim.uv.spawn(
  vim.env.COMPACTD,
  { args = { "serve", "--db", bare_store, "--config", config }, stdio = { stdin, stdout } }
)
stdout:read_start(function(_, chunk)
  unread = unread .. (chunk or "")
  while unread:find("\n", 1, true) do
    local stop = unread:find("\n", 1, true)
    local response = vim.json.decode(unread:sub(1, stop))
    unread = unread:sub(stop + 1)
    if response.id then
      on_result(assert(response.result))
    end
  end
end)

local function call(method, params, callback)
  params.sessionId, on_result = "bench", callback
  stdin:write(vim.json.encode({ jsonrpc = "2.0", id = 1, method = method, params = params }) .. "\n")
end

local messages, cursor = {}, nil
local function bare_turn(turn, done)
  local start = vim.uv.hrtime()
  call("session.append", { messages = question, key = "q" .. turn }, function()
    call("context.assemble", { since = cursor }, function(delta)
      for index = #messages, delta.keep + 1, -1 do
        messages[index] = nil
      end
      vim.list_extend(messages, delta.messages)
      cursor = delta.cursor
      local usage = { prompt_tokens = delta.tokens.total }
      call("session.append", { messages = answer, key = "a" .. turn, usage = usage, cursor = cursor }, function()
        done(nil, (vim.uv.hrtime() - start) / 1000)
      end)
    end)
  end)
end

local function model(prompt, done)
  done(nil, { messages = answer, usage = { prompt_tokens = prompt.tokens.total } })
end

local times, outcome = { client = {}, bare = {} }, nil
compactd.setup({ db = client_store, config = config })
compactd.run(function()
  local session = compactd.open({ sessionId = "bench" })
  for turn = 1, tonumber(turns) do
    local start = vim.uv.hrtime()
    session:append(question)
    session:call_model(model)
    times.client[turn] = (vim.uv.hrtime() - start) / 1000
    times.bare[turn] = task.await(function(resume)
      bare_turn(turn, resume)
    end)
  end
  compactd.server():close()
end, function(err)
  outcome = err or "done"
end)
vim.wait(600000, function()
  return outcome ~= nil
end)
assert(outcome == "done", tostring(outcome))
io.write(vim.json.encode(times))
