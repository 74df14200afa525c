-- `:Compactd`. Each subcommand is a task, and shows its result when it has one.

local compactd = require("compactd")
local errors = require("compactd.errors")

local M = {}

--- Shows plain text in a floating window, which `q` closes.
---@param title string
---@param text string
---@return integer buffer
local function show(title, text)
  local buffer, lines = vim.api.nvim_create_buf(false, true), vim.split(vim.trim(text), "\n")
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].modifiable, vim.bo[buffer].bufhidden, vim.bo[buffer].modeline = false, "wipe", false
  vim.bo[buffer].filetype = "compactd"
  local width = 40
  for _, line in ipairs(lines) do
    width = math.max(width, vim.api.nvim_strwidth(line) + 1)
  end
  width = math.max(1, math.min(width, 110, vim.o.columns - 4))
  local layout = { relative = "editor", width = width, height = 1, row = 0, col = (vim.o.columns - width) / 2 - 1 }
  local look = { style = "minimal", border = "rounded", title = " " .. title .. " " }
  local window = vim.api.nvim_open_win(buffer, true, vim.tbl_extend("error", layout, look))
  vim.wo[window].wrap, vim.wo[window].linebreak = true, true
  layout.height = math.max(1, math.min(vim.api.nvim_win_text_height(window, {}).all, vim.o.lines - 6))
  layout.row = (vim.o.lines - layout.height) / 2 - 2
  vim.api.nvim_win_set_config(window, layout)
  vim.keymap.set("n", "q", "<Cmd>close<CR>", { buffer = buffer, nowait = true })
  return buffer
end

--- As `show`, in place of the earlier reports, which would stick out behind it.
---@param title string
---@param text string
---@return integer buffer
local function report(title, text)
  for _, window in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    local is_ours = vim.bo[vim.api.nvim_win_get_buf(window)].filetype == "compactd"
    if is_ours and vim.api.nvim_win_get_config(window).relative ~= "" then
      vim.api.nvim_win_close(window, true)
    end
  end
  return show(title, text)
end

local function refuse(message)
  error(errors.new("invalidParams", message))
end

---@return compactd.Session
local function session()
  return compactd.current() or refuse("No session is open. Choose a stored one with :Compactd sessions")
end

---@type table<string, fun(argument: string)>
local subcommands = {}

function subcommands.status()
  report("Status", (compactd.current() or compactd.server()):status().text)
end

function subcommands.context()
  report("Context", session():context_detail().text)
end

function subcommands.compact(instructions)
  local receipt = session():compact({ instructions = instructions ~= "" and instructions or nil })
  local done = ("Compacted from %d to %d tokens"):format(receipt.tokensBefore, receipt.tokensAfter)
  vim.notify(receipt.compacted and done or "Not compacted: " .. receipt.reason)
end

function subcommands.search(query)
  local searched = query ~= "" and session() or refuse("Say what to look for: :Compactd search {words}")
  local hits, lines = searched:history_search({ query = query }).hits, {}
  if #hits == 0 then
    return vim.notify("No message matches " .. query)
  end
  for index, hit in ipairs(hits) do
    lines[index] = ("#%-4d %-9s %s"):format(hit.seq, hit.role, (hit.snippet:gsub("%s+", " ")))
  end
  local buffer = report("Search (Enter opens a message)", table.concat(lines, "\n"))
  vim.wo.wrap, vim.wo.cursorline = false, true
  vim.api.nvim_win_set_height(0, #hits)
  vim.keymap.set("n", "<CR>", function()
    local hit = hits[vim.fn.line(".")]
    compactd.run(function()
      local parts, offset = {}, 0
      while offset do
        local range = searched:history_get({ from = hit.seq, offset = offset }).range
        parts[#parts + 1], offset = range.text, range.nextOffset
      end
      show(("#%d %s"):format(hit.seq, hit.role), table.concat(parts))
    end)
  end, { buffer = buffer })
end

function subcommands.sessions()
  local stored = compactd.server():list_sessions().sessions
  if #stored == 0 then
    return vim.notify("The store holds no session")
  end
  vim.ui.select(stored, {
    prompt = "Session",
    format_item = function(info)
      return ("%s (%s, %d messages)"):format(info.sessionId, info.model, info.messages)
    end,
  }, function(info)
    return info and compactd.run(function()
      compactd.open({ sessionId = info.sessionId }):status()
    end)
  end)
end

local names = vim.tbl_keys(subcommands)
table.sort(names)

---@param arguments string
function M.run(arguments)
  local name, rest = vim.trim(arguments):match("^(%S*)%s*(.*)$")
  local subcommand = subcommands[name == "" and "status" or name]
  compactd.run(function()
    if not subcommand then
      refuse(("There is no subcommand %q. Use %s"):format(name, table.concat(names, ", ")))
    end
    subcommand(rest)
  end)
end

---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  local is_first = line:match("Comp%a*%s+%S*$") ~= nil
  return vim.tbl_filter(function(name)
    return is_first and vim.startswith(name, lead)
  end, names)
end

return M
