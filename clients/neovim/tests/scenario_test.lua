local compactd = require("compactd")
local t = require("support")

local scenario = t.scenario

local function filled(template, step)
  local values = { step = step, filler = scenario.filler.text:rep(scenario.filler["repeat"]) }
  return vim.json.decode((vim.json.encode(template):gsub("{(%a+)}", values)))
end

return {
  ["the shared scenario"] = function()
    local summaries, calls, step, last_body = 0, 0, 1, nil
    local server = t.setup({
      summarizer = function(_, done)
        summaries = summaries + 1
        done(nil, scenario.summary)
      end,
    })
    local function provider(prompt, done)
      calls, last_body = calls + 1, compactd.encode(prompt.body)
      if calls == scenario.overflow.atCall then
        return done({ status = scenario.overflow.status, body = scenario.overflow.body })
      end
      done(nil, { messages = { step > scenario.toolSteps and scenario.answer or filled(scenario.toolCall, step) } })
    end

    local session = server:open(scenario.session)
    local first_pid = t.sidecars()[1]
    session:append({ scenario.request })
    while session:call_model(provider).messages[1].tool_calls do
      if calls == scenario.killAfterCall then
        vim.uv.kill(first_pid, "sigkill")
      end
      session:append({ filled(scenario.toolResult, step) })
      step = step + 1
    end

    local expect = scenario.expect
    assert(t.sidecars()[1] ~= first_pid and summaries >= expect.minSummaries)
    t.equal(calls, expect.modelCalls)
    t.equal(server:open({ sessionId = session.id }).opened.lastSeq, expect.storedMessages)
    for _, text in ipairs(expect.lastPromptHas) do
      t.contains(last_body, text)
    end
    for _, text in ipairs(expect.lastPromptLacks) do
      assert(not last_body:find(text, 1, true), text)
    end
    t.contains(session:history_call(scenario.recall).text, expect.recallHas)
    t.equal(session:status().summarizer, "client")
  end,
}
