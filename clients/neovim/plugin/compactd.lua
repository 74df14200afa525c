vim.api.nvim_create_user_command("Compactd", function(command)
  require("compactd.commands").run(command.args)
end, {
  nargs = "*",
  desc = "Show, compact or search the current conversation",
  complete = function(lead, line)
    return require("compactd.commands").complete(lead, line)
  end,
})
