-- compactd keeps an LLM conversation inside its model's context window. See :help compactd.

local Server = require("compactd.server")
local current = require("compactd.current")

local M = {
  new_server = Server.new,
  run = require("compactd.task").run,
  current = current.session,
  statusline = current.statusline,
}

---@type compactd.Server?
local shared

--- Sets the options of the shared server. Optional. Sessions that are already open keep the server they have.
---@param options? compactd.Options
function M.setup(options)
  shared = Server.new(options)
end

--- The shared server, which starts with its first call.
---@return compactd.Server
function M.server()
  shared = shared or Server.new()
  return shared
end

--- Creates or resumes a session on the shared server.
---@param params compactd.OpenParams
---@param callback? fun(err?: compactd.Error, session?: compactd.Session)
---@return compactd.Session|compactd.Task
function M.open(params, callback)
  return M.server():open(params, callback)
end

--- A request body's JSON. Lua's key order changes from run to run, which would empty the provider's prompt cache.
---@param body table
---@return string
function M.encode(body)
  return vim.json.encode(body, { sort_keys = true })
end

return M
