package compactd_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	compactd "github.com/compactd/compactd/clients/go"
)

var scenario = func() (scenario struct {
	Session                               compactd.OpenParams
	Request, ToolCall, ToolResult, Answer json.RawMessage
	ToolSteps, KillAfterCall              int
	Summary                               string
	Recall                                compactd.CallParams
	Filler                                struct {
		Text   string
		Repeat int
	}
	Overflow struct {
		AtCall, Status int
		Body           json.RawMessage
	}
	Expect struct {
		ModelCalls, StoredMessages, MinSummaries int
		LastPromptHas, LastPromptLacks           []string
		RecallHas                                string
	}
}) {
	check(json.Unmarshal(must(os.ReadFile("../scenario.json")), &scenario))
	return
}()

var small = compactd.OpenParams{Format: "openai-chat", Model: "scripted/agent", ContextWindow: compactd.Set(8000)}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func as[E error](t *testing.T, err error) (typed E) {
	t.Helper()
	if !errors.As(err, &typed) {
		t.Fatalf("got %v, want a %T", err, typed)
	}
	return typed
}

func contains(t *testing.T, text any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprintf("%s", text), part) {
		t.Fatalf("%q is not in %s", part, text)
	}
}

func inFolder(t *testing.T, options compactd.Options) compactd.Options {
	folder := t.TempDir()
	options.DB, options.Config = filepath.Join(folder, "store.db"), filepath.Join(folder, "config.json5")
	check(os.WriteFile(options.Config, []byte("{}"), 0o600))
	return options
}

func spawn(t *testing.T, options compactd.Options) *compactd.Server {
	server := must(compactd.Spawn(t.Context(), inFolder(t, options)))
	t.Cleanup(func() { check(server.Close()) })
	return server
}

// open gives a session in a small window that holds the messages.
func open(t *testing.T, options compactd.Options, messages ...json.RawMessage) *compactd.Session {
	session := must(spawn(t, options).Open(t.Context(), small))
	must(session.Append(t.Context(), messages...))
	return session
}

// faulty gives the options for a sidecar with a fault, and a function that lists the methods called so far.
func faulty(t *testing.T, fault string) (compactd.Options, func() string) {
	log := filepath.Join(t.TempDir(), "calls")
	options := compactd.Options{Binary: "../faulty-sidecar.py", Env: []string{"FAULT=" + fault, "FAULT_LOG=" + log}}
	return options, func() string { return string(must(os.ReadFile(log))) }
}

func user(text string) json.RawMessage { return fmt.Appendf(nil, `{"role":"user","content":%q}`, text) }

func assistant(text string) json.RawMessage {
	return fmt.Appendf(nil, `{"role":"assistant","content":%q}`, text)
}

func chat(turns int) (messages []json.RawMessage) {
	for turn := range turns {
		messages = append(messages, user(fmt.Sprint("Question ", turn)), assistant(strings.Repeat(scenario.Filler.Text, 20)))
	}
	return messages
}

func assemble(t *testing.T, session *compactd.Session) *compactd.Prompt {
	return must(session.Assemble(t.Context(), compactd.AssembleParams{}))
}

// model fails with each of its errors in turn, and then answers.
type model struct {
	errors  []error
	answer  json.RawMessage
	prompts []*compactd.Prompt
}

func (m *model) send(_ context.Context, prompt *compactd.Prompt) (*compactd.Reply, error) {
	m.prompts = append(m.prompts, prompt)
	if len(m.prompts) <= len(m.errors) {
		return nil, m.errors[len(m.prompts)-1]
	}
	return &compactd.Reply{Messages: []json.RawMessage{m.answer}}, nil
}

func completion(text string) string {
	return fmt.Sprintf(`{"choices":[{"index":0,"message":%s,"finish_reason":"stop"}]}`, assistant(text))
}
