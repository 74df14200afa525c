-- Runs every test: nvim --clean -l tests/run.lua

local tests = vim.fs.dirname(vim.fs.abspath(arg[0]))
package.path = tests .. "/?.lua;" .. package.path
vim.opt.runtimepath:prepend(vim.fs.dirname(tests))
vim.cmd.runtime("plugin/compactd.lua")

local support, failures = require("support"), 0
for _, file in ipairs(vim.fn.glob(tests .. "/*_test.lua", true, true)) do
  for name, test in vim.spairs(dofile(file)) do
    local problem = support.run(test)
    io.stdout:write(problem and ("FAIL %s: %s\n"):format(name, problem) or "ok   " .. name .. "\n")
    failures = failures + (problem and 1 or 0)
  end
end
vim.cmd.cquit({ count = math.min(failures, 1) })
