package compactd_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	compactd "github.com/compactd/compactd/clients/go"
)

func filled(template json.RawMessage, step int) json.RawMessage {
	filler := strings.Repeat(scenario.Filler.Text, scenario.Filler.Repeat)
	return []byte(strings.NewReplacer("{step}", strconv.Itoa(step), "{filler}", filler).Replace(string(template)))
}

func TestTheSharedScenario(t *testing.T) {
	var summaries atomic.Int64
	summarize := func(context.Context, compactd.SummarizerParams, func()) (compactd.SummarizerResult, error) {
		summaries.Add(1)
		return compactd.SummarizerResult{Text: scenario.Summary}, nil
	}
	calls, step, lastBody := 0, 1, ""
	provider := func(_ context.Context, prompt *compactd.Prompt) (*compactd.Reply, error) {
		calls, lastBody = calls+1, string(must(prompt.Body(map[string]any{"model": "agent"})))
		switch {
		case calls == scenario.Overflow.AtCall:
			return nil, &compactd.HTTPError{Status: scenario.Overflow.Status, Body: string(scenario.Overflow.Body)}
		case step > scenario.ToolSteps:
			return &compactd.Reply{Messages: []json.RawMessage{scenario.Answer}}, nil
		}
		return &compactd.Reply{Messages: []json.RawMessage{filled(scenario.ToolCall, step)}}, nil
	}

	ctx, server := t.Context(), spawn(t, compactd.Options{Summarizer: summarize})
	session, firstPID := must(server.Open(ctx, scenario.Session)), server.PID()
	must(session.Append(ctx, scenario.Request))
	for ; ; step++ {
		reply := must(session.CallModel(ctx, provider, compactd.ModelOptions{}))
		if !strings.Contains(string(reply.Messages[0]), "tool_calls") {
			break
		}
		if calls == scenario.KillAfterCall {
			kill(server)
		}
		must(session.Append(ctx, filled(scenario.ToolResult, step)))
	}

	expect := scenario.Expect
	equal(t, server.PID() != firstPID, true)
	equal(t, calls, expect.ModelCalls)
	equal(t, must(server.Open(ctx, compactd.OpenParams{SessionID: session.ID()})).Opened.LastSeq, expect.StoredMessages)
	equal(t, int(summaries.Load()) >= expect.MinSummaries, true)
	for _, text := range expect.LastPromptHas {
		contains(t, lastBody, text)
	}
	for _, text := range expect.LastPromptLacks {
		equal(t, strings.Contains(lastBody, text), false)
	}
	contains(t, must(session.HistoryCall(ctx, scenario.Recall)).Text, expect.RecallHas)
	equal(t, must(session.Status(ctx)).Summarizer, "client")
}

func TestTheExampleRunsInAModuleOfItsOwn(t *testing.T) {
	folder := t.TempDir()
	check(os.CopyFS(filepath.Join(folder, "compactd"), os.DirFS(".")))
	check(os.CopyFS(folder, os.DirFS("example")))
	const client = "github.com/compactd/compactd/clients/go"
	module := "module app\ngo 1.24\nrequire " + client + " v0.0.0\nreplace " + client + " => ./compactd\n"
	check(os.WriteFile(filepath.Join(folder, "go.mod"), []byte(module), 0o600))
	run := exec.Command("go", "run", ".")
	run.Dir = folder
	if output, err := run.CombinedOutput(); err != nil || !regexp.MustCompile("Compactions: [1-9]").Match(output) {
		t.Fatalf("%v: %s", err, output)
	}
}
