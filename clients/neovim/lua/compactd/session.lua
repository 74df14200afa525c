-- One conversation: its prompt, kept from deltas, and the loop around a model call.

local current = require("compactd.current")
local errors = require("compactd.errors")
local protocol = require("compactd.protocol")
local task = require("compactd.task")

--- The next request. `body` and `messages` are its own, but the tables in them are shared: copy one before changing it.
---@class compactd.Prompt
---@field body table The context fields of the request body. Add `model`, and send `require("compactd").encode(body)`.
---@field messages table[] The messages in `body`, whatever their field is called.
---@field headers table<string, string>
---@field cursor string
---@field tokens compactd.Tokens
---@field budget compactd.Budget
---@field events compactd.Event[]
---@field warnings string[]
---@field maxOutputTokens? integer In `call_model`, after the provider refused the output allowance: ask for no more.

---@class compactd.Reply
---@field messages table[] An empty reply stores nothing.
---@field usage? table The provider's own usage object.
---@field model? string The model that answered, if not the session's.
---@field aborted? boolean The reply was cut short.

---@class compactd.ModelOptions
---@field assemble? compactd.AssembleParams
---@field attempts? integer The most model calls to make. By default 6.
---@field max_wait_ms? integer The longest wait between two calls. By default a minute. With 0, only an overflow is tried again.
---@field on_reset? fun(result: compactd.ResetResult) With it, advice to reset is followed, once. Save the new id here.

--- Calls `done(err, reply)` once. It may return a function that cancels it.
---@alias compactd.Send fun(prompt: compactd.Prompt, done: fun(err?: any, reply?: compactd.Reply)): function?

---@class compactd.Session: compactd.SessionMethods
---@field id string
---@field server compactd.Server
---@field opened compactd.OpenResult Where the conversation stood when it was opened.
---@field size? { tokens: integer, window: integer } As last heard of, for the status line.
---@field private held table The last prompt. It is replaced and never changed, so each call has its own base.
local Session = {}
Session.__index = Session

---@return string
function Session.random_id()
  return vim.text.hexencode(assert(vim.uv.random(12))):lower()
end

--- Lua cannot tell an empty object from an empty list.
function Session.as_object(value)
  return type(value) == "table" and next(value) == nil and vim.empty_dict() or value
end

local function copy(fields)
  local copied = {}
  for key, value in pairs(fields or {}) do
    copied[key] = value
  end
  return copied
end

---@param server compactd.Server
---@param opened compactd.OpenResult
---@return compactd.Session
function Session.new(server, opened)
  local self = setmetatable({ id = opened.sessionId, server = server, opened = opened }, Session)
  self.held = { messages = {} }
  return self
end

--- Makes this the session that `:Compactd` and the status line mean in a buffer.
---@param buffer? integer By default the current one.
function Session:attach(buffer)
  current.attach(self, buffer)
end

---@private
---@param params table It is changed, so it must be a copy.
function Session:call(method, params)
  params.sessionId = self.id
  params.usage = Session.as_object(params.usage)
  local result = self.server:request(method, params)
  -- A protocol field that is null is better absent, since `vim.NIL` is truthy. Nulls inside messages stay.
  for key, value in pairs(result) do
    if value == vim.NIL then
      result[key] = nil
    end
  end
  current.note(self, result)
  return result
end

---@private
---@return table
function Session:ready_to_append(params)
  params = copy(params)
  params.key = params.key or Session.random_id()
  params.usage = Session.as_object(params.usage)
  params.cursor = params.cursor or params.usage and self.held.cursor
  return params
end

--- Stores messages, all or none. `usage` is taken to be about this session's last prompt.
---@type fun(self, messages: table[], params?: compactd.AppendParams, callback?: fun(err?: compactd.Error, result?: compactd.AppendResult)): compactd.AppendResult|compactd.Task
Session.append = task.wrap(2, function(self, messages, params)
  params = self:ready_to_append(params)
  params.messages = messages
  return self:call("session.append", params)
end)

--- Returns the next prompt, after making room if it is needed. `append` stores messages first, in one step.
---@type fun(self, params?: compactd.AssembleParams, callback?: fun(err?: compactd.Error, prompt?: compactd.Prompt)): compactd.Prompt|compactd.Task
Session.assemble = task.wrap(1, function(self, params)
  local base = self.held
  params = copy(params)
  params.since = base.cursor
  params.append = params.append and self:ready_to_append(params.append)
  local prompt = self:call("context.assemble", params)
  local messages = table.move(base.messages, 1, prompt.keep, 1, {})
  table.move(prompt.messages, 1, #prompt.messages, prompt.keep + 1, messages)
  local request, headers = prompt.request or base.request, prompt.headers or base.headers
  self.held = { cursor = prompt.cursor, messages = messages, request = request, headers = headers }
  prompt.messages, prompt.headers, prompt.body = table.move(messages, 1, #messages, 1, {}), copy(headers), copy(request)
  prompt.body[prompt.field], prompt.keep, prompt.request = prompt.messages, nil, nil
  return prompt
end)

--- For a host that keeps its own history: takes all of it, and returns a prompt that fits.
---@type fun(self, messages: table[], params?: { usage?: table }, callback?: fun(err?: compactd.Error, prompt?: compactd.Prompt)): compactd.Prompt|compactd.Task
Session.fit = task.wrap(2, function(self, messages, params)
  return self:assemble({ sync = { messages = messages, usage = Session.as_object(params and params.usage) } })
end)

--- Returns a new session that starts as this one stood after message `seq`, by default its last.
---@type fun(self, params?: compactd.ForkParams, callback?: fun(err?: compactd.Error, session?: compactd.Session)): compactd.Session|compactd.Task
Session.fork = task.wrap(1, function(self, params)
  local forked = self:call("session.fork", copy(params))
  return Session.new(self.server, self.server:request("session.open", { sessionId = forked.sessionId }))
end)

--- Goes on in a new session, with a handoff note. `id` changes, and the old session stays whole.
---@type fun(self, params?: compactd.ResetParams, callback?: fun(err?: compactd.Error, result?: compactd.ResetResult)): compactd.ResetResult|compactd.Task
Session.reset = task.wrap(1, function(self, params)
  local result = self:call("session.reset", copy(params))
  self.id, self.size = result.sessionId, nil
  return result
end)

--- One model call. A reply is paid for, so it is stored even if it comes after the task was cancelled.
---@private
---@return { reply?: compactd.Reply, failure?: any }
function Session:attempt(send, prompt, model)
  local is_done = false
  return task.await(function(resume)
    return send(prompt, function(failure, reply)
      if is_done then
        return
      end
      is_done = true
      if failure or not reply then
        return resume(nil, { failure = failure or "The model call gave neither a reply nor an error" })
      end
      if vim.deep_equal(reply.messages, {}) then
        return resume(nil, { reply = reply })
      end
      local about =
        { usage = reply.usage, cursor = prompt.cursor, model = reply.model or model, aborted = reply.aborted }
      self:append(reply.messages, about, function(err)
        local message = err and "The model's reply could not be stored: " .. err.message
        resume(message and errors.new("replyNotStored", message, { reply = reply, cause = err }), { reply = reply })
      end)
    end)
  end)
end

--- Assembles a prompt, passes it to `send`, and stores the reply. If `send` fails, follows the server's advice.
---@type fun(self, send: compactd.Send, options?: compactd.ModelOptions, callback?: fun(err?: compactd.Error, reply?: compactd.Reply)): compactd.Reply|compactd.Task
Session.call_model = task.wrap(2, function(self, send, options)
  options = options or {}
  local retries =
    { maxAttempts = options.attempts, maxWaitMs = options.max_wait_ms, mayReset = options.on_reset ~= nil }
  local assemble, max_output_tokens = copy(options.assemble), nil
  while true do
    local prompt = self:assemble(assemble)
    -- A later attempt must not store these again, least of all in the session that follows a reset.
    assemble.append, assemble.sync = nil, nil
    prompt.maxOutputTokens = max_output_tokens
    local outcome = self:attempt(send, prompt, assemble.model)
    if outcome.reply then
      return outcome.reply
    end
    local advice =
      self:context_recover({ error = errors.describe(outcome.failure), model = assemble.model, retries = retries })
    if advice.next.step == "rethrow" then
      error(outcome.failure, 0)
    elseif advice.next.step == "giveUp" then
      error(errors.new("modelCallFailed", advice.next.reason, { advice = advice, cause = outcome.failure }))
    end
    retries.state = advice.next.state
    max_output_tokens = advice.maxOutputTokens or max_output_tokens
    task.sleep(advice.next.waitMs)
    if advice.next.step == "reset" then
      options.on_reset(self:reset())
    end
  end
end)

for name, method in pairs(protocol.session_methods) do
  Session[name] = task.wrap(1, function(self, params)
    return self:call(method, copy(params))
  end)
end

return Session
