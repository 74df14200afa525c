-- A long chat in a small window. A scripted model stands in for a real one, so this needs no key or network.
-- With the plugin installed, run `:source chat.lua`, and then try `:Compactd context` and `:Compactd search T-3`.

local compactd = require("compactd")

-- A real one posts `compactd.encode(prompt.body)` with `vim.system`, and fails with `done({ status = 429, body = … })`.
local function model(_, done)
  local reply = { role = "assistant", content = "Noted. " .. ("Here is a long explanation. "):rep(40) }
  vim.defer_fn(function()
    done(nil, { messages = { reply } })
  end, 1)
end

compactd.setup({ db = vim.fn.tempname() })
compactd.run(function()
  local session = compactd.open({ format = "openai-chat", model = "example/scripted", contextWindow = 8000 })
  for number = 1, 40 do
    local question = { role = "user", content = ("Tell me about ticket T-%d."):format(number) }
    session:call_model(model, { assemble = { append = { messages = { question } } } })
  end
  vim.cmd.Compactd("status")
end)
