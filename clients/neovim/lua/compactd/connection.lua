-- JSON-RPC with one run of the sidecar, on `vim.lsp.rpc`.

local errors = require("compactd.errors")
local task = require("compactd.task")

local codes = vim.lsp.protocol.ErrorCodes
local STOP_MS = 2000

---@class compactd.Connection
---@field is_alive boolean
---@field private rpc vim.lsp.rpc.PublicClient
---@field private calls { resume: function, was_sent: boolean }[] In the order sent, which a retry keeps.
---@field private jobs table<string, compactd.Task>
local Connection = {}
Connection.__index = Connection

--- `vim.lsp.rpc` sends a program's stderr to the LSP log and nowhere else, as quoted fields.
---@param binary string
---@param offset integer The log's size when the program started.
local function stderr_in_log(binary, offset)
  local log = io.open(vim.lsp.log.get_filename(), "rb")
  if not log then
    return ""
  end
  log:seek("set", math.max(offset, log:seek("end") - 8000))
  local text, chunks = log:read("*a") or "", {}
  log:close()
  for quoted in text:gmatch(vim.pesc(vim.inspect(binary)) .. '\t"stderr"\t([^\n]*)') do
    table.insert(chunks, (quoted:sub(2, -2):gsub("\\(.)", { n = "\n", t = "\t", ['"'] = '"', ["\\"] = "\\" })))
  end
  return vim.trim(table.concat(chunks))
end

-- The server cannot tell which request bytes that are not UTF-8 belonged to, so its caller would wait for ever.
local lpeg = vim.lpeg
local R, more = lpeg.R, lpeg.R("\128\191")
local wide = R("\194\223") * more
  + ("\224" * R("\160\191") + "\237" * R("\128\159") + R("\225\236", "\238\239") * more) * more
  + ("\240" * R("\144\191") + "\244" * R("\128\143") + R("\241\243") * more) * more * more
local utf8 = R("\0\127") ^ 0 * (wide * R("\0\127") ^ 0) ^ 0 * -1

local function is_utf8(value)
  if type(value) ~= "table" then
    return type(value) ~= "string" or utf8:match(value) ~= nil
  end
  for key, member in pairs(value) do
    if not (is_utf8(member) and (type(key) == "number" or is_utf8(key))) then
      return false
    end
  end
  return true
end

---@param command string[]
---@param options compactd.Options
---@param on_event fun(event: compactd.SessionEvent)
---@return compactd.Connection
function Connection.start(command, options, on_event)
  local self = setmetatable({ is_alive = true, calls = {}, jobs = {} }, Connection)
  local log_size = (vim.uv.fs_stat(vim.lsp.log.get_filename()) or { size = 0 }).size
  local handlers = { ["summarizer.complete"] = options.summarizer, ["summarizer.send"] = options.summarizer_send }
  self.rpc = vim.lsp.rpc.start(command, {
    notification = function(method, params)
      if method == "session.event" then
        on_event(params)
      elseif method == "$/cancelRequest" and self.jobs[params.id] then
        self.jobs[params.id]:cancel()
      end
    end,
    server_request = function(method, params)
      if handlers[method] then
        return self:summarize(handlers[method], params)
      end
      return nil, vim.lsp.rpc.rpc_response_error(codes.MethodNotFound)
    end,
    on_exit = vim.schedule_wrap(function(code, signal)
      self:ended(code, signal, stderr_in_log(command[1], log_size))
    end),
  }, { env = options.env })
  return self
end

--- Waits in a task for the result.
---@param method string
---@param params table
function Connection:request(method, params)
  if not is_utf8(params) then
    error(errors.new("invalidParams", "A string is not valid UTF-8, so nothing was sent. See :help iconv()"))
  end
  return task.await(function(resume)
    local call = { resume = resume }
    local function forget()
      for index, waiting in ipairs(self.calls) do
        if waiting == call then
          return table.remove(self.calls, index)
        end
      end
    end
    local was_sent, id = self.rpc.request(method, params, function(err, result)
      forget()
      local data = err and type(err.data) == "table" and err.data or {}
      resume(err and errors.new(data.kind or "rpc", err.message, { code = err.code, data = data }), result)
    end)
    call.was_sent = was_sent
    table.insert(self.calls, call)
    return function()
      forget()
      self.rpc.notify("$/cancelRequest", { id = id })
    end
  end)
end

--- Lets calls in flight finish, for two seconds at most, and then ends the process.
---@param on_end? fun()
function Connection:stop(on_end)
  if not self.is_alive then
    return on_end and on_end()
  end
  table.insert(self.calls, { resume = on_end or function() end })
  self.rpc.request("shutdown", {}, function()
    self.rpc.notify("exit", {})
  end)
  vim.defer_fn(function()
    if self.is_alive then
      self.rpc.terminate()
    end
  end, STOP_MS)
end

--- `vim.lsp.rpc` calls this in a coroutine, and sends what it returns.
---@private
---@param summarizer compactd.Summarizer|compactd.Sender
---@param params compactd.SummarizerParams|compactd.SummarizerSendParams
function Connection:summarize(summarizer, params)
  -- The request's id is hidden from us, but the server uses the same text as the progress token.
  local token, thread, outcome = params.progressToken, coroutine.running(), nil
  self.jobs[token] = task.run(function()
    return task.await(function(resume)
      return summarizer(params, function(failure, result)
        resume(nil, { failure = failure, result = type(result) == "string" and { text = result } or result })
      end, function()
        self.rpc.notify("$/progress", { token = token })
      end)
    end)
  end, function(err, answer)
    outcome = answer or { failure = err }
    vim.schedule(function()
      assert(coroutine.resume(thread))
    end)
  end)
  coroutine.yield()
  self.jobs[token] = nil
  if not is_utf8(outcome) then
    outcome = { failure = "The summariser's answer is not valid UTF-8" }
  end
  if outcome.result and not outcome.failure then
    return outcome.result
  end
  local data = errors.describe(outcome.failure or "The summariser gave no text")
  local message = type(data.body) == "string" and data.body or vim.inspect(data.body)
  return nil, { code = codes.InternalError, message = message, data = data }
end

---@private
function Connection:ended(code, signal, stderr)
  self.is_alive = false
  local how = signal ~= 0 and "signal " .. signal or "exit code " .. code
  local message = ("compactd ended with %s. Its stderr ends: %s"):format(how, stderr ~= "" and stderr or "(empty)")
  local calls = self.calls
  self.calls = {}
  for _, call in ipairs(calls) do
    call.resume(errors.new("sidecarDied", message, { stderr = stderr, was_sent = call.was_sent }))
  end
  for _, job in pairs(self.jobs) do
    job:cancel()
  end
end

return Connection
