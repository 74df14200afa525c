local compactd = require("compactd")
local task = require("compactd.task")

local M = { plugin = vim.fs.dirname(vim.fs.dirname(vim.fs.abspath(arg[0]))) }

M.scenario = vim.json.decode(vim.fn.readblob(M.plugin .. "/../scenario.json"))
M.small = { format = "openai-chat", model = "scripted/agent", contextWindow = 8000 }

function M.sidecars()
  return vim.api.nvim_get_proc_children(vim.uv.os_getpid())
end

--- Runs a test as a task, and returns what went wrong. A child process that is left behind counts.
function M.run(test)
  local outcome
  M.notices, vim.v.errmsg = {}, ""
  vim.notify = function(text)
    table.insert(M.notices, text)
  end
  compactd.run(function()
    local ok, problem = pcall(test)
    compactd.server():close()
    M.equal(ok or tostring(problem), true)
    M.equal(M.sidecars(), {})
    M.equal(vim.v.errmsg, "")
  end, function(err)
    outcome = err or false
  end)
  return not vim.wait(20000, function()
    return outcome ~= nil
  end, 10) and "timed out" or outcome
end

function M.setup(options)
  local config = vim.fn.tempname()
  vim.fn.writefile({ "{}" }, config)
  compactd.setup(vim.tbl_extend("force", { db = vim.fn.tempname(), config = config }, options or {}))
  return compactd.server()
end

--- A session in a small window that holds the messages.
function M.open(messages, options)
  local session = M.setup(options):open(M.small)
  session:append(messages)
  return session
end

--- The options for a sidecar with a fault, and a function that counts the calls of a method.
function M.faulty(fault)
  local log = vim.fn.tempname()
  return { binary = M.plugin .. "/../faulty-sidecar.py", env = { FAULT = fault, FAULT_LOG = log } }, function(method)
    return vim.fn.count(vim.fn.readfile(log), method)
  end
end

function M.equal(got, want)
  if not vim.deep_equal(got, want) then
    error(("got %s, want %s"):format(vim.inspect(got), vim.inspect(want)), 2)
  end
end

function M.contains(text, part)
  if not text:find(part, 1, true) then
    error(("%q is not in %s"):format(part, text), 2)
  end
end

function M.fails(kind, method, ...)
  local ok, err = pcall(method, ...)
  if ok or err.kind ~= kind then
    error(("got %s, want an error of the kind %s"):format(vim.inspect(err), kind), 2)
  end
  return err
end

function M.eventually(condition)
  while not condition() do
    task.sleep(5)
  end
end

function M.user(text)
  return { role = "user", content = text }
end

function M.assistant(text)
  return { role = "assistant", content = text }
end

function M.chat(turns)
  local messages = {}
  for turn = 1, turns do
    vim.list_extend(messages, { M.user("Question " .. turn), M.assistant(M.scenario.filler.text:rep(20)) })
  end
  return messages
end

return M
