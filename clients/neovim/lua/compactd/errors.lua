local M = {}

---@alias compactd.ClientErrorKind
---| "binaryNotFound"
---| "protocolMismatch"
---| "sidecarDied" # Has `stderr`, and `was_sent` if the call may have taken effect.
---| "closed"
---| "cancelled"
---| "modelCallFailed" # Has `advice` and `cause`.
---| "replyNotStored" # Has `reply` and `cause`.
---| "rpc" # One of JSON-RPC's own errors. Has `code`.
---| "lua" # An error of the host's own code. `cause` is the value that it threw or failed with.

---@class compactd.Error
---@field kind compactd.ErrorKind|compactd.ClientErrorKind
---@field message string
---@field [string] any
local Error = {
  __tostring = function(err)
    return err.message
  end,
}

---@param kind string
---@param message string
---@param details? table
---@return compactd.Error
function M.new(kind, message, details)
  return setmetatable(vim.tbl_extend("force", details or {}, { kind = kind, message = message }), Error)
end

---@param thrown any
---@return compactd.Error
function M.from(thrown)
  if getmetatable(thrown) == Error then
    return thrown
  end
  local is_plain_table = type(thrown) == "table" and not getmetatable(thrown)
  return M.new("lua", is_plain_table and vim.inspect(thrown) or tostring(thrown), { cause = thrown })
end

--- Reads what a host's model call failed with: a response as `{ status, headers, body }`, or anything with a text.
--- Lua's errors have no types, so a host may name one as `exception`.
---@param failure any
---@return compactd.ProviderError
function M.describe(failure)
  if type(failure) ~= "table" then
    return { body = tostring(failure) }
  end
  local headers = vim.empty_dict()
  for name, value in pairs(type(failure.headers) == "table" and failure.headers or {}) do
    headers[tostring(name)] = type(value) == "table" and table.concat(value, ", ") or tostring(value)
  end
  local body = failure.body or failure.message
  return { status = tonumber(failure.status), headers = headers, body = body, exception = failure.exception }
end

return M
