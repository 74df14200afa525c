-- The sidecar's life: starting it, starting it again, and ending it.

local Connection = require("compactd.connection")
local Session = require("compactd.session")
local current = require("compactd.current")
local errors = require("compactd.errors")
local protocol = require("compactd.protocol")
local task = require("compactd.task")

-- A call gives up once this many sidecars have died on it.
local MOST_DEATHS = 3
local START_MS = 30000

--- Calls `done(err, text)` once, and `progress()` as output arrives. It may return a function that cancels it.
---@alias compactd.Summarizer fun(request: compactd.SummarizerParams, done: fun(err?: any, result?: string|compactd.SummarizerResult), progress: fun()): function?

--- Posts `request.request` to the session's provider, and calls `done(err, response)` whatever the status.
---@alias compactd.Sender fun(request: compactd.SummarizerSendParams, done: fun(err?: any, response?: compactd.SummarizerSendResult), progress: fun()): function?

---@class compactd.Options
---@field binary? string By default `$COMPACTD`, then `compactd` on `$PATH`.
---@field db? string The store. By default one in the platform's data folder.
---@field config? string A JSON5 config file.
---@field env? table<string, string> Added to the sidecar's environment.
---@field summarizer? compactd.Summarizer
---@field summarizer_send? compactd.Sender

---@class compactd.Server: compactd.ServerMethods
---@field options compactd.Options
---@field private connection? compactd.Connection
---@field private waiting? function[] Those who wait for the sidecar that is starting.
---@field private listeners table<table, fun(event: compactd.SessionEvent)>
---@field private is_closed? boolean
local Server = {}
Server.__index = Server

local function absolute(path)
  if path == ":memory:" then
    return path
  end
  return path and vim.fs.abspath(vim.fs.normalize(path, { expand_env = false }))
end

--- The sidecar starts with the first call.
---@param options? compactd.Options
---@return compactd.Server
function Server.new(options)
  options = options or {}
  -- Absolute, so that a respawn finds the same store after a `:cd`.
  options = vim.tbl_extend("force", options, { db = absolute(options.db), config = absolute(options.config) })
  return setmetatable({ options = options, listeners = {} }, Server)
end

--- The binary's path. Throws an error that says where it looked.
---@return string
function Server:binary()
  local given, from_env = self.options.binary, vim.env.COMPACTD
  local name = given or (from_env ~= "" and from_env) or "compactd"
  self.found = self.found or vim.fn.exepath(vim.fs.normalize(name, { expand_env = false }))
  if self.found == "" then
    self.found = nil
    local places = "%s cannot be run (the option `binary` is %s, $COMPACTD is %s, $PATH is %s)"
    error(errors.new("binaryNotFound", places:format(name, given or "unset", from_env or "unset", vim.env.PATH)))
  end
  self.found = absolute(self.found)
  return self.found
end

--- Passes each `session.event` to the listener, until the returned function is called.
---@param listener fun(event: compactd.SessionEvent)
---@return fun()
function Server:on_event(listener)
  local handle = {}
  self.listeners[handle] = vim.schedule_wrap(listener)
  return function()
    self.listeners[handle] = nil
  end
end

---@private
function Server:start()
  local command = { self:binary(), "serve" }
  for _, flag in ipairs({ "db", "config" }) do
    vim.list_extend(command, self.options[flag] and { "--" .. flag, self.options[flag] } or {})
  end
  local connection = Connection.start(command, self.options, function(event)
    for _, listener in pairs(self.listeners) do
      listener(event)
    end
  end)
  self.connection = connection
  vim.defer_fn(function()
    if self.waiting and self.connection == connection then
      connection:stop()
    end
  end, START_MS)
  local capabilities =
    { summarizer = self.options.summarizer ~= nil, summarizerSend = self.options.summarizer_send ~= nil }
  local hello = { clientInfo = { name = "neovim" }, capabilities = capabilities }
  local version = connection:request("initialize", hello).protocolVersion
  if version ~= protocol.version then
    local message = ("%s speaks protocol %s, and this plugin speaks %s"):format(command[1], version, protocol.version)
    error(errors.new("protocolMismatch", message))
  end
end

--- Waits in a task for a sidecar that is ready. The start is a task of its own, which no one caller can cancel.
---@private
---@return compactd.Connection
function Server:connect()
  while self.waiting or not (self.connection and self.connection.is_alive) do
    task.await(function(resume)
      if self.waiting then
        return table.insert(self.waiting, resume)
      end
      self.waiting = { resume }
      task.run(function()
        self:start()
      end, function(err)
        local waiting = self.waiting or {}
        self.waiting = nil
        if err and self.connection then
          self.connection:stop()
          self.connection = nil
        end
        for _, waiter in ipairs(waiting) do
          waiter(err)
        end
      end)
    end)
  end
  return self.connection
end

local function is_repeatable(method, params)
  if method == "context.assemble" and type(params.append) == "table" then
    return is_repeatable("session.append", params.append)
  end
  local needs = method == "session.append" and "key" or method == "session.open" and "sessionId"
  return protocol.repeatable[method] and (not needs or type(params[needs]) == "string")
end

--- Calls any method, with its params as on the wire.
---@type fun(self, method: string, params?: table, callback?: fun(err?: compactd.Error, result?: any)): any
Server.request = task.wrap(2, function(self, method, params)
  params = params or {}
  for deaths = 1, MOST_DEATHS do
    if self.is_closed then
      break
    end
    local ok, result = pcall(self.connect, self)
    local was_started = ok
    if ok then
      ok, result = pcall(result.request, result, method, params)
    end
    if ok then
      return result
    end
    local err = errors.from(result)
    local is_unsafe = was_started and err.was_sent and not is_repeatable(method, params)
    if err.kind ~= "sidecarDied" or deaths == MOST_DEATHS or is_unsafe then
      error(err)
    end
  end
  error(errors.new("closed", "The server is closed"))
end)

--- Creates or resumes a session. `vim.NIL` unsets a stored field, and leaving it out keeps it.
---@type fun(self, params: compactd.OpenParams, callback?: fun(err?: compactd.Error, session?: compactd.Session)): compactd.Session|compactd.Task
Server.open = task.wrap(2, function(self, params)
  -- With an id from the start, a repeated call cannot make a second session.
  params = vim.tbl_extend("keep", params, { sessionId = Session.random_id() })
  params.settings = Session.as_object(params.settings)
  local session = Session.new(self, self:request("session.open", params))
  current.use(session)
  return session
end)

--- Ends the sidecar. Leaving Neovim does so too.
---@type fun(self, callback?: fun())
Server.close = task.wrap(1, function(self)
  self.is_closed = true
  task.await(function(resume)
    if not self.connection then
      return resume()
    end
    self.connection:stop(function()
      resume()
    end)
  end)
end)

for name, method in pairs(protocol.server_methods) do
  Server[name] = task.wrap(1, function(self, params)
    return self:request(method, params)
  end)
end

return Server
