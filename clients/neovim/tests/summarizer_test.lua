local compactd = require("compactd")
local t = require("support")
local task = require("compactd.task")

local everything = { keepRecentTokens = 0 }

return {
  ["a draft is written while the host is idle"] = function()
    local session = t.open(t.chat(1), {
      summarizer = function(_, done)
        done(nil, { text = t.scenario.summary, stopReason = "stop" })
      end,
    })
    local last_event
    session.server:on_event(function(event)
      last_event = event.type
    end)
    repeat
      session:append(t.chat(1))
      local prompt = session:assemble()
    until prompt.tokens.total > 0.87 * prompt.budget.threshold
    t.eventually(function()
      return last_event == "draftReady"
    end)
    t.equal(session:status().compactions, 0)
  end,

  ["the host posts a ready request"] = function()
    local session = t.open(t.chat(10), {
      summarizer_send = function(params, done)
        t.equal(params.request.model, "agent")
        local choice = { message = t.assistant(t.scenario.summary), finish_reason = "stop" }
        done(nil, { status = 200, body = vim.json.encode({ choices = { choice } }) })
      end,
    })
    t.equal(session:compact(everything).summarySource, "model")
  end,

  ["progress renews the deadline"] = function()
    local session = t.open(t.chat(10), {
      summarizer = function(_, done, progress)
        compactd.run(function()
          for _ = 1, 15 do
            task.sleep(100)
            progress()
          end
          return t.scenario.summary
        end, done)
      end,
    })
    compactd.open({ sessionId = session.id, settings = { compaction = { timeoutSeconds = 1 } } })
    t.equal(session:compact(everything).summarySource, "model")
  end,

  ["a provider's failure is passed on"] = function()
    local session = t.open(t.chat(10), {
      summarizer = function(_, done)
        done({ status = 401, body = "Bad key" })
      end,
    })
    t.fails("summarizerFailed", session.compact, session, everything)
    t.equal(session:status().lastFailure.cause, "authentication")
  end,

  ["a cancel reaches the summariser"] = function()
    local state, failure
    local session = t.open(t.chat(10), {
      summarizer = function()
        state = "running"
        return function()
          state = "cancelled"
        end
      end,
    })
    local call = session:compact(everything, function(err)
      failure = err
    end)
    t.eventually(function()
      return state == "running" and compactd.statusline():find("compacting")
    end)
    call:cancel()
    t.eventually(function()
      return state == "cancelled"
    end)
    t.equal({ failure.kind, session:status().compactions }, { "cancelled", 0 })
    assert(not compactd.statusline():find("compacting"))
  end,
}
