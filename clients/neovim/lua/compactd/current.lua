-- Which session the user means, and what the status line says about it. Nothing here calls the server.

local M = {}

---@type compactd.Session?
local latest
---@type table<integer, compactd.Session>
local by_buffer = {}
--- For each server that is listened to, the ids of its sessions that are being compacted.
---@type table<compactd.Server, table<string, boolean>>
local compacting = setmetatable({}, { __mode = "k" })

local is_shown, is_redraw_due = false, false

local function redraw()
  if is_shown and not is_redraw_due then
    is_redraw_due = true
    vim.defer_fn(function()
      is_redraw_due = false
      vim.cmd.redrawstatus({ bang = true })
    end, 50)
  end
end

--- The session attached to the current buffer, or else the one opened last.
---@return compactd.Session?
function M.session()
  return by_buffer[vim.api.nvim_get_current_buf()] or latest
end

---@param session compactd.Session
function M.use(session)
  latest = session
  if not compacting[session.server] then
    local busy = {}
    compacting[session.server] = busy
    session.server:on_event(function(event)
      if event.type ~= "memoryFlush" then
        busy[event.sessionId] = event.type == "compactionStarted" or event.type == "compactionProgress" or nil
        redraw()
      end
    end)
  end
  redraw()
end

---@param session compactd.Session
---@param buffer? integer
function M.attach(session, buffer)
  buffer = buffer ~= 0 and buffer or vim.api.nvim_get_current_buf()
  by_buffer[buffer] = session
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buffer,
    callback = function()
      by_buffer[buffer] = nil
    end,
  })
end

--- Takes the prompt's size from any result that has it.
---@param session compactd.Session
---@param result table
function M.note(session, result)
  if result.tokens and result.budget then
    session.size = { tokens = result.tokens.total, window = result.budget.window }
    -- No event ends a compaction whose sidecar died or that was cancelled. One that goes on reports progress.
    compacting[session.server][session.id] = result.compacting or nil
    redraw()
  elseif result.compacted and session.size then
    session.size.tokens = result.tokensAfter
    redraw()
  end
end

local function short(tokens)
  return tokens < 1000 and tostring(tokens) or ("%.1fk"):format(tokens / 1000):gsub("%.0k", "k")
end

--- It holds no `%`, which status line plugins would read as an item.
---@return string
function M.statusline()
  is_shown = true
  local session = M.session()
  if not session then
    return ""
  end
  local size = session.size and ("ctx %s/%s"):format(short(session.size.tokens), short(session.size.window)) or "ctx"
  return compacting[session.server][session.id] and size .. " compacting…" or size
end

return M
