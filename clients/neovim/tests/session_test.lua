local compactd = require("compactd")
local t = require("support")

local rate_limit = { status = 429, headers = { ["retry-after-ms"] = 1 }, body = "Rate limit reached" }
local overflow = { status = 400, headers = {}, body = { error = { code = "context_length_exceeded" } } }

--- A model that fails with each of its failures and then answers, from a timer as a real one would.
local function scripted(failures, answer)
  local prompts = {}
  return function(prompt, done)
    table.insert(prompts, prompt)
    local timer = assert(vim.uv.new_timer())
    timer:start(0, 0, function()
      timer:close()
      done(failures[#prompts], { messages = { answer } })
    end)
  end,
    prompts
end

return {
  ["a body is whole and stays as it was handed out"] = function()
    local session = t.setup():open({ format = "anthropic", model = "anthropic/claude-sonnet-4-5", system = "One" })
    session:append({ t.user("a") })
    local first = session:assemble({ ephemeral = { t.user("for now") } })
    local before, whole = compactd.encode(first.body), { t.user("a"), t.assistant("b"), t.user("c") }
    session:append({ whole[2], whole[3] })
    local second = session:assemble()
    t.equal(second.body.messages, whole)
    t.contains(compactd.encode(second.body), "One")
    t.equal(compactd.encode(first.body), before)
    second.messages[1] = "spoiled"
    compactd.open({ sessionId = session.id, system = vim.NIL })
    local third = session:assemble()
    t.equal({ third.messages, third.body.system }, { whole })
  end,

  ["nulls, empty tables and wide characters survive"] = function()
    local json = '{"content":"é🧹\\u0000","empty":{},"list":[],"none":null,"role":"user"}'
    local session = t.setup():open(vim.tbl_extend("error", t.small, { settings = {} }))
    session:append({ vim.json.decode(json), t.assistant("b") }, { usage = {} })
    t.equal(compactd.encode(session:assemble().messages[1]), json)
    t.equal(session:reset({ handoff = false }).handoff, nil)
  end,

  ["bad messages are refused"] = function()
    local session = t.open({ t.user("a") })
    t.equal(t.fails("invalidMessage", session.append, session, { { role = "nobody" } }).data.index, 0)
    for _, bytes in ipairs({ "caf\233", "\237\160\128", "\192\128", "\244\144\128\128" }) do
      t.contains(t.fails("invalidParams", session.append, session, { t.user(bytes) }).message, "UTF-8")
    end
    t.fails("lua", session.append, session, { t.user(print) })
    t.equal(session:status().messages, 1)
  end,

  ["calls with callbacks keep their order across a kill"] = function()
    local session, prompts, sent = t.open({ t.user("0") }), {}, { t.user("0") }
    vim.uv.kill(t.sidecars()[1], "sigkill")
    for number = 1, 20 do
      table.insert(sent, t.user(tostring(number)))
      session:append({ sent[#sent] }, function() end)
      session:assemble(function(_, prompt)
        table.insert(prompts, prompt)
      end)
    end
    t.eventually(function()
      return #prompts == 20
    end)
    for number, prompt in ipairs(prompts) do
      t.equal(prompt.messages, vim.list_slice(sent, 1, number + 1))
    end
  end,

  ["fit follows the host's own list"] = function()
    local prompt = t.open({ t.user("Replaced") }):fit(vim.list_extend(t.chat(40), { t.user("Last") }))
    assert(prompt.tokens.total <= prompt.budget.threshold and #prompt.messages < 81)
    t.equal(prompt.messages[#prompt.messages], t.user("Last"))
  end,

  ["fits at once each get their own list"] = function()
    local session, prompts = t.open({ t.user("a") }), {}
    for number = 1, 10 do
      session:fit({ t.user(tostring(number)) }, function(_, prompt)
        prompts[number] = prompt
      end)
    end
    t.eventually(function()
      return vim.tbl_count(prompts) == 10
    end)
    for number, prompt in ipairs(prompts) do
      t.equal(prompt.messages, { t.user(tostring(number)) })
    end
  end,

  ["an append inside a model call is stored once"] = function()
    local session = t.setup((t.faulty("lose:context.assemble"))):open(t.small)
    local send = scripted({ rate_limit }, t.assistant("b"))
    session:call_model(send, { assemble = { append = { messages = { t.user("a") } } } })
    t.equal(session:assemble().messages, { t.user("a"), t.assistant("b") })
  end,

  ["a fork goes its own way"] = function()
    local session = t.open({ t.user("a"), t.assistant("b") })
    local fork = session:fork({ seq = 1 })
    fork:append({ t.assistant("c") })
    t.equal(fork:assemble().messages, { t.user("a"), t.assistant("c") })
    t.equal(session:assemble().messages, { t.user("a"), t.assistant("b") })
    t.equal(compactd.current(), session)
  end,

  ["retries are bounded"] = function()
    local session = t.open({ t.user("a") })
    local long_wait = { status = 429, headers = { ["retry-after"] = "900" } }
    for failure, calls in pairs({ [rate_limit] = 3, [overflow] = 1, [long_wait] = 1 }) do
      local send, prompts = scripted({ failure, failure, failure, failure })
      t.equal(t.fails("modelCallFailed", session.call_model, session, send, { attempts = 3 }).cause, failure)
      t.equal(#prompts, calls)
    end
  end,

  ["the host's own error is thrown as it is"] = function()
    local session = t.open({ t.user("a") }, (t.faulty("lose:context.recover")))
    local paid = { status = 200, body = "The rate limit is 5 per minute." }
    for _, failure in ipairs({ paid, "a bug", { exception = "SyntaxError", message = "Rate limit reached" } }) do
      local send, prompts = scripted({ failure })
      t.equal({ pcall(session.call_model, session, send) }, { false, failure })
      t.equal(#prompts, 1)
    end
    local function broken()
      error("thrown", 0)
    end
    t.equal({ pcall(session.call_model, session, broken) }, { false, "thrown" })
  end,

  ["without waits only an overflow is tried again"] = function()
    local session = t.open(vim.list_extend(t.chat(15), { t.user("a") }))
    local send = scripted({ overflow, rate_limit }, t.assistant("b"))
    t.equal(t.fails("modelCallFailed", session.call_model, session, send, { max_wait_ms = 0 }).cause, rate_limit)
  end,

  ["an empty reply stores nothing"] = function()
    local session = t.open({ t.user("a") })
    t.equal(session:call_model((scripted({}))).messages, {})
    t.equal(session:status().messages, 1)
  end,

  ["the output allowance is lowered, and a reset followed"] = function()
    local too_much = "input length and `max_tokens` exceed context limit: 3000 + 7000 > 8000, decrease input length"
    local session, new_id = t.open({ t.user("The request") }), nil
    local send, prompts = scripted({ too_much, overflow }, t.assistant("b"))
    session:call_model(send, {
      on_reset = function(result)
        new_id = result.sessionId
      end,
    })
    t.equal({ session.id, prompts[3].maxOutputTokens }, { new_id, 5000 })
    t.contains(compactd.encode(prompts[3].body), "The request")
  end,

  ["a reply is never paid for twice"] = function()
    local session = t.open({ t.user("a") })
    local send, prompts = scripted({}, { role = "nobody" })
    t.equal(t.fails("replyNotStored", session.call_model, session, send).reply.messages[1].role, "nobody")
    t.equal(#prompts, 1)
  end,

  ["a cancelled model call may still store what it has"] = function()
    local session, has_begun, failure = t.open({ t.user("a") }), false, nil
    local call = session:call_model(function(_, done)
      has_begun = true
      return function()
        done(nil, { messages = { t.assistant("Half a") }, aborted = true })
      end
    end, function(err)
      failure = err
    end)
    t.eventually(function()
      return has_begun
    end)
    call:cancel()
    t.equal({ failure.kind, session:status().messages }, { "cancelled", 2 })
  end,
}
