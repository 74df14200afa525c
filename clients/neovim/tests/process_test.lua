local t = require("support")

return {
  ["a missing binary says where it looked"] = function()
    local server = t.setup({ binary = "/nowhere/compactd" })
    t.contains(t.fails("binaryNotFound", server.status, server).message, "`binary` is /nowhere/compactd")
  end,

  ["another protocol is refused"] = function()
    local server = t.setup((t.faulty("version")))
    t.fails("protocolMismatch", server.status, server)
    t.eventually(function()
      return #t.sidecars() == 0
    end)
  end,

  ["a bad config is explained"] = function()
    local server = t.setup()
    vim.fn.writefile({ "{oops" }, server.options.config)
    t.contains(t.fails("sidecarDied", server.status, server).stderr, server.options.config)
  end,

  ["an append whose answer was lost is stored once"] = function()
    local options, calls = t.faulty("lose:session.append")
    t.equal(t.open({ t.user("a") }, options):status().messages, 1)
    t.equal({ calls("session.append"), calls("initialize") }, { 2, 2 })
  end,

  ["an unsafe call is not repeated"] = function()
    local options, calls = t.faulty("lose:session.reset")
    local session = t.open({ t.user("a") }, options)
    t.fails("sidecarDied", session.reset, session)
    t.equal(calls("session.reset"), 1)
  end,

  ["a crash loop ends with the sidecar's words"] = function()
    local options, calls = t.faulty("crash:context.assemble")
    local session = t.open({ t.user("a") }, options)
    t.equal(t.fails("sidecarDied", session.assemble, session).stderr, "the sidecar's last words")
    t.equal({ calls("context.assemble"), session:status().messages }, { 3, 1 })
  end,

  ["a closed server takes no call"] = function()
    local session = t.open({ t.user("a") })
    session.server:close()
    t.fails("closed", session.status, session)
  end,
}
