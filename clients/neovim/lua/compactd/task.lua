-- Coroutines that wait for callbacks, so that the logic reads from top to bottom and never blocks the editor.

local errors = require("compactd.errors")

local M = {}

---@class compactd.Task
---@field package is_cancelled? boolean
---@field package interrupt? fun()
local Task = {}
Task.__index = Task

---@type table<thread, compactd.Task>
local tasks = setmetatable({}, { __mode = "k" })

local function cancelled()
  return errors.new("cancelled", "The call was cancelled")
end

--- Cancels what the task waits for. Its callback gets an error of the kind `cancelled`.
function Task:cancel()
  self.is_cancelled = true
  if self.interrupt then
    self.interrupt()
  end
end

--- Calls `action` now, or as soon as the editor's API is allowed.
---@param action fun()
function M.safely(action)
  if vim.in_fast_event() then
    vim.schedule(action)
  else
    action()
  end
end

local function step(thread, ...)
  local ok, problem = coroutine.resume(thread, ...)
  if not ok then
    -- A callback threw. It is reported later, so that those who wait behind it are still served.
    vim.schedule(function()
      error(debug.traceback(thread, problem), 0)
    end)
  end
end

---@param err? compactd.Error
local function report(err)
  if err and err.kind ~= "cancelled" then
    vim.notify("compactd: " .. err.message, vim.log.levels.ERROR)
  end
end

--- Runs `work` as a task. Inside it, a call without a callback returns its result or throws its error.
---@param work fun(): any
---@param callback? fun(err?: compactd.Error, result?: any) By default, an error is shown with `vim.notify`.
---@return compactd.Task
function M.run(work, callback)
  local task = setmetatable({}, Task)
  local thread = coroutine.create(function()
    local ok, result = pcall(work)
    tasks[coroutine.running()] = nil
    if ok then
      return (callback or report)(nil, result)
    end
    (callback or report)(errors.from(result))
  end)
  tasks[thread] = task
  M.safely(function()
    step(thread)
  end)
  return task
end

--- Suspends the running task until `start` calls `resume(err, result)`. `start` may return a function that cancels.
---@param start fun(resume: fun(err?: any, result?: any)): any
---@return any
function M.await(start)
  local thread = coroutine.running()
  local task = tasks[thread]
  if task.is_cancelled then
    error(cancelled())
  end
  local is_settled, is_waiting, failure, value = false, false, nil, nil
  local function resume(err, result)
    if not is_settled then
      is_settled, failure, value, task.interrupt = true, err, result, nil
      if is_waiting then
        M.safely(function()
          step(thread)
        end)
      end
    end
  end
  local cancel = start(resume)
  local function interrupt()
    resume(cancelled())
    if type(cancel) == "function" then
      cancel()
    end
  end
  if not is_settled and task.is_cancelled then
    interrupt()
  elseif not is_settled then
    is_waiting, task.interrupt = true, interrupt
    coroutine.yield()
  end
  if failure then
    error(failure, 0)
  end
  return value
end

---@param milliseconds number
function M.sleep(milliseconds)
  M.await(function(resume)
    vim.defer_fn(resume, milliseconds)
  end)
end

--- Gives a function written for a task an optional last argument, `callback(err, result)`.
---@generic F: function
---@param required integer How many arguments come before the optional table of params.
---@param work F
---@return F
function M.wrap(required, work)
  return function(...)
    local count, callback = select("#", ...), select(-1, ...)
    local has_callback = count > required and type(callback) == "function"
    if not has_callback and tasks[coroutine.running() or false] then
      return work(...)
    end
    local arguments = { ... }
    return M.run(function()
      return work(unpack(arguments, 1, has_callback and count - 1 or count))
    end, has_callback and callback or nil)
  end
end

return M
