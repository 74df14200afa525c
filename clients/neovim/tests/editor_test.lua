local compactd = require("compactd")
local t = require("support")
local task = require("compactd.task")

--- Does something that opens a window later, and returns that window's text.
local function shown(action, ...)
  local before = vim.api.nvim_get_current_win()
  action(...)
  t.equal(vim.api.nvim_get_current_win(), before)
  t.eventually(function()
    return vim.api.nvim_get_current_win() ~= before
  end)
  return vim.fn.join(vim.fn.getline(1, "$"), "\n")
end

local function noticed(command)
  t.notices = {}
  vim.cmd.Compactd(command)
  t.eventually(function()
    return t.notices[1]
  end)
  return t.notices[1]
end

--- Runs Lua in another Neovim that has a copy of the plugin as a package, and returns what it wrote.
local function in_fresh_editor(code)
  local home = vim.fn.tempname()
  vim.fn.mkdir(home .. "/nvim/site/pack/test/start", "p")
  vim.system({ "cp", "-R", t.plugin, home .. "/nvim/site/pack/test/start/compactd" }):wait()
  local command = { vim.v.progpath, "--headless", "-i", "NONE", "-c", "lua " .. code, "-c", "qall!" }
  local result = task.await(function(resume)
    vim.system(command, { cwd = home, env = { XDG_DATA_HOME = home, XDG_CONFIG_HOME = home } }, function(result)
      resume(nil, result)
    end)
  end)
  t.equal(result.stderr, "")
  return result.stdout
end

return {
  ["the commands show, compact and search"] = function()
    t.open(vim.list_extend({ t.user("The linker\nfails on %f <C-w>") }, t.chat(15)))
    t.contains(shown(vim.cmd.Compactd, "status"), "Compactions: 0")
    t.contains(shown(vim.cmd.Compactd, "context"), "history")
    t.equal(#vim.api.nvim_tabpage_list_wins(0), 2)
    t.contains(noticed("compact keep the errors"), "Compacted from")
    t.contains(shown(vim.cmd.Compactd, "search linker"), "#1 ")
    t.contains(shown(vim.api.nvim_feedkeys, "\r", "x", false), "The linker\nfails on %f <C-w>")
    t.contains(noticed("search zebra"), "No message")
    t.contains(noticed("serach"), "compact, context, search")
    t.equal(vim.fn.getcompletion("Compactd co", "cmdline"), { "compact", "context" })
    vim.cmd.fclose({ bang = true })
  end,

  ["the status line follows the buffer's session"] = function()
    local first = t.open(t.chat(10))
    first:assemble()
    vim.cmd.enew()
    first:attach()
    compactd.open(vim.tbl_extend("force", t.small, { contextWindow = 32000 })):assemble()
    local line = vim.api.nvim_eval_statusline("%{v:lua.require'compactd'.statusline()}", {}).str
    assert(line:match("^ctx %d%.?%d?k/8k$"), line)
    vim.cmd.bwipeout()
    t.contains(compactd.statusline(), "/32k")
  end,

  ["the example runs from an installed copy"] = function()
    local output = in_fresh_editor([[
      vim.cmd.runtime("examples/chat.lua")
      vim.wait(15000, function() return vim.bo.filetype == "compactd" end)
      io.write(vim.fn.join(vim.fn.getline(1, "$")))
    ]])
    assert(output:match("Compactions: [1-9]"), output)
  end,

  ["checkhealth and help work"] = function()
    local report = [[
      require("compactd").setup({ db = vim.fn.tempname(), binary = %q })
      vim.cmd("silent checkhealth compactd")
      io.write(vim.fn.join(vim.fn.getline(1, "$")))
      vim.cmd("silent! helptags ALL | help compactd-setup")
    ]]
    t.contains(in_fresh_editor(report:format(vim.env.COMPACTD)), "speaks protocol 1")
    t.contains(in_fresh_editor(report:format("nothing")), "ERROR nothing cannot be run")
  end,

  ["a body keeps its bytes when the editor restarts"] = function()
    local turn = ([[
      local compactd, scenario, prompt = require("compactd"), vim.json.decode(vim.fn.readblob(%q)), nil
      compactd.setup({ db = %q })
      compactd.run(function()
        local session = compactd.open(scenario.session)
        prompt = session:fit({ scenario.request, scenario.answer, scenario.request })
        io.write(compactd.encode({ prompt.body, prompt.events, prompt.cursor }))
      end)
      vim.wait(15000, function() return prompt end)
    ]]):format(t.plugin .. "/../scenario.json", vim.fn.tempname())
    local first = in_fresh_editor(turn)
    t.contains(first, "read_log")
    for _ = 1, 3 do
      t.equal(in_fresh_editor(turn), first)
    end
  end,
}
