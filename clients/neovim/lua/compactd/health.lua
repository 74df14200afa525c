local M = {}

function M.check()
  local health = vim.health
  health.start("compactd")
  if vim.fn.has("nvim-0.12") == 0 or not jit then
    return health.error("The plugin needs Neovim 0.12 or later, built with LuaJIT")
  end
  local server, outcome = require("compactd").server(), nil
  local task = server:status(function(err, status)
    outcome = err or status
  end)
  -- `:checkhealth` takes no callback, so this is the plugin's only wait.
  if not vim.wait(5000, function()
    return outcome ~= nil
  end) then
    task:cancel()
    return health.error("The sidecar did not answer in five seconds", "See " .. vim.lsp.log.get_filename())
  end
  if outcome.kind then
    return health.error(outcome.message, "See :help compactd-setup")
  end
  local protocol = require("compactd.protocol").version
  health.ok(("%s is version %s, and speaks protocol %d"):format(server:binary(), outcome.server.version, protocol))
  health.ok(("The store is %s. Sessions: %d"):format(outcome.server.store, outcome.server.sessions))
  health.info(server.options.summarizer and "A plugin's model writes summaries" or "No summariser is set in setup()")
end

return M
