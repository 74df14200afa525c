package compactd_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	compactd "github.com/compactd/compactd/clients/go"
)

var (
	rateLimit = &compactd.HTTPError{Status: 429, Header: http.Header{"Retry-After-Ms": {"1"}}, Body: "Rate limit reached"}
	overflow  = &compactd.HTTPError{Status: 400, Body: `{"error":{"code":"context_length_exceeded"}}`}
)

func TestABodyIsWholeAndStaysAsItWasHandedOut(t *testing.T) {
	ctx, server := t.Context(), spawn(t, compactd.Options{})
	session := must(server.Open(ctx, compactd.OpenParams{
		Format: "anthropic", Model: "anthropic/claude-sonnet-4-5", System: "One", ContextWindow: compactd.Set(9000),
	}))
	contains(t, must(assemble(t, session).Body(nil)), `"messages":[]`)
	const exact = `{"role":"user","content":"<a> & b","n":123456789012345678901234567890}`
	must(session.Append(ctx, []byte(exact)))
	first := must(session.Assemble(ctx, compactd.AssembleParams{Ephemeral: []json.RawMessage{user("for now")}}))
	before := string(must(first.Body(nil)))
	must(session.Append(ctx, assistant("b"), user("c")))
	second, whole := assemble(t, session), []json.RawMessage{[]byte(exact), assistant("b"), user("c")}
	equal(t, second.Messages, whole)
	contains(t, must(second.Body(nil)), exact)
	contains(t, second.Request["system"], "One")
	equal(t, string(must(first.Body(nil))), before)

	clear(second.Messages)
	must(server.Open(ctx, compactd.OpenParams{SessionID: session.ID(), System: compactd.Null}))
	third := assemble(t, session)
	equal(t, third.Messages, whole)
	equal(t, third.Request["system"], nil)
	equal(t, third.Budget.Window, 9000)
	must(server.Open(ctx, compactd.OpenParams{SessionID: session.ID(), ContextWindow: compactd.Unset[int]()}))
	equal(t, must(session.Status(ctx)).WindowSource, compactd.WindowSourceCatalogue)
}

func TestFitFollowsTheHostsOwnList(t *testing.T) {
	session := open(t, compactd.Options{}, user("Replaced"))
	prompt := must(session.Fit(t.Context(), append(chat(40), user("Last")), nil))
	equal(t, prompt.Tokens.Total <= prompt.Budget.Threshold && len(prompt.Messages) < 81, true)
	equal(t, prompt.Messages[len(prompt.Messages)-1], user("Last"))
}

func TestBadMessagesAreRefused(t *testing.T) {
	session := open(t, compactd.Options{}, user("a"))
	_, err := session.Append(t.Context(), []byte(`{"role":"nobody"}`))
	equal(t, as[*compactd.Error](t, err).Kind(), compactd.ErrorKindInvalidMessage)
	_, err = session.Append(t.Context(), []byte(`{"role":`))
	as[*json.MarshalerError](t, err)
	_, err = session.Append(t.Context(), []byte("{\"role\":\"user\",\"content\":\"\xff\"}"))
	contains(t, err, "UTF-8")
	equal(t, must(session.Status(t.Context())).Messages, 1)
}

func TestGoroutinesShareASessionAcrossAKill(t *testing.T) {
	server := spawn(t, compactd.Options{})
	session, prompts := must(server.Open(t.Context(), small)), make([]*compactd.Prompt, 100)
	var group sync.WaitGroup
	for number := range prompts {
		group.Add(1)
		go func() {
			defer group.Done()
			must(session.Append(t.Context(), user(fmt.Sprint(number)), assistant("b")))
			if number == 50 {
				kill(server)
			}
			prompts[number] = assemble(t, session)
		}()
	}
	group.Wait()
	final := assemble(t, session).Messages
	equal(t, len(final), 200)
	for number, prompt := range prompts {
		equal(t, prompt.Messages, final[:len(prompt.Messages)])
		contains(t, prompt.Messages, string(user(fmt.Sprint(number))))
	}
}

func TestAReplyAndItsUsageAreStoredAfterTheCallerGaveUp(t *testing.T) {
	session := open(t, compactd.Options{}, append(chat(2), user("a"))...)
	ctx, cancel := context.WithCancel(t.Context())
	must(session.CallModel(ctx, func(_ context.Context, prompt *compactd.Prompt) (*compactd.Reply, error) {
		cancel()
		usage := map[string]int{"prompt_tokens": prompt.Tokens.Total + 20}
		return &compactd.Reply{Messages: []json.RawMessage{assistant("b")}, Usage: usage}, nil
	}, compactd.ModelOptions{}))
	equal(t, assemble(t, session).Tokens.Basis, compactd.BasisMeasured)
}

func TestRetriesAreBounded(t *testing.T) {
	session := open(t, compactd.Options{}, user("a"))
	for failure, calls := range map[error]int{
		rateLimit:                        3,
		overflow:                         1,
		&compactd.HTTPError{Status: 401}: 1,
		&compactd.HTTPError{Status: 429, Header: http.Header{"Retry-After": {"900"}}}: 1,
	} {
		model := model{errors: slices.Repeat([]error{failure}, 10)}
		_, err := session.CallModel(t.Context(), model.send, compactd.ModelOptions{Attempts: 3})
		equal(t, as[*compactd.ModelError](t, err).Err, failure)
		equal(t, len(model.prompts), calls)
	}
}

func TestAContextEndsAWait(t *testing.T) {
	session := open(t, compactd.Options{}, user("a"))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	model := model{errors: []error{&compactd.HTTPError{Status: 429, Header: http.Header{"Retry-After": {"50"}}}}}
	_, err := session.CallModel(ctx, model.send, compactd.ModelOptions{})
	equal(t, errors.Is(err, context.DeadlineExceeded), true)
}

func TestTheOutputAllowanceIsLowered(t *testing.T) {
	tooMuch := errors.New("input length and `max_tokens` exceed context limit: 3000 + 7000 > 8000, decrease input length")
	model := model{errors: []error{tooMuch, rateLimit}, answer: assistant("b")}
	must(open(t, compactd.Options{}, user("a")).CallModel(t.Context(), model.send, compactd.ModelOptions{}))
	equal(t, model.prompts[2].MaxOutputTokens, 5000)
}

func TestAResetIsFollowedWithConsent(t *testing.T) {
	session, newID := open(t, compactd.Options{}, user("The request")), ""
	model := model{errors: []error{overflow}, answer: assistant("b")}
	onReset := func(result compactd.ResetResult) { newID = result.SessionID }
	must(session.CallModel(t.Context(), model.send, compactd.ModelOptions{OnReset: onReset}))
	equal(t, session.ID(), newID)
	contains(t, model.prompts[1].Messages, "The request")
}

func TestAReplyIsNeverPaidForTwice(t *testing.T) {
	model := model{answer: []byte(`{"role":"nobody"}`)}
	reply, err := open(t, compactd.Options{}, user("a")).CallModel(t.Context(), model.send, compactd.ModelOptions{})
	as[*compactd.Error](t, err)
	equal(t, reply.Messages[0], model.answer)
	equal(t, len(model.prompts), 1)
}

func TestTheHostsOwnErrorIsReturnedAsItIs(t *testing.T) {
	options, _ := faulty(t, "lose:context.recover")
	session := open(t, options, user("a"))
	for _, failure := range []error{
		&compactd.HTTPError{Status: 200, Body: "The rate limit is 5 per minute."},
		errors.New("a bug of the host's"),
		fmt.Errorf("reading %q: %w", "Rate limit reached", json.Unmarshal([]byte("R"), new(any))),
	} {
		model := model{errors: []error{failure}}
		_, err := session.CallModel(t.Context(), model.send, compactd.ModelOptions{})
		equal(t, err, failure)
		equal(t, len(model.prompts), 1)
	}
}

func TestWithoutWaitsOnlyAnOverflowIsTriedAgain(t *testing.T) {
	session := open(t, compactd.Options{}, append(chat(15), user("a"))...)
	model := model{errors: []error{overflow, rateLimit}, answer: assistant("b")}
	_, err := session.CallModel(t.Context(), model.send, compactd.ModelOptions{MaxWait: new(time.Duration)})
	equal[error](t, as[*compactd.ModelError](t, err).Err, rateLimit)
}

func TestAReplyMayBeEmptyOrAnSDKsOwnValue(t *testing.T) {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	session := open(t, compactd.Options{}, user("a"))
	for _, values := range [][]message{nil, {{"assistant", "<b>"}}} {
		must(session.CallModel(t.Context(), func(context.Context, *compactd.Prompt) (*compactd.Reply, error) {
			return &compactd.Reply{Messages: must(compactd.Messages(values...))}, nil
		}, compactd.ModelOptions{}))
	}
	equal(t, assemble(t, session).Messages, []json.RawMessage{user("a"), assistant("<b>")})
}

func TestFitsAtOnceEachGetTheirOwnList(t *testing.T) {
	session, prompts := open(t, compactd.Options{}, user("a")), make([]*compactd.Prompt, 50)
	var group sync.WaitGroup
	for number := range prompts {
		group.Add(1)
		go func() {
			defer group.Done()
			prompts[number] = must(session.Fit(t.Context(), []json.RawMessage{user(fmt.Sprint(number))}, nil))
		}()
	}
	group.Wait()
	for number, prompt := range prompts {
		equal(t, prompt.Messages, []json.RawMessage{user(fmt.Sprint(number))})
	}
}

func TestAnAppendInsideAModelCallIsStoredOnce(t *testing.T) {
	options, _ := faulty(t, "lose:context.assemble")
	session, model := open(t, options, user("a")), model{errors: []error{rateLimit}, answer: assistant("d")}
	first := &compactd.Addition{Messages: []json.RawMessage{assistant("b"), user("c")}}
	must(session.CallModel(t.Context(), model.send, compactd.ModelOptions{Assemble: compactd.AssembleParams{Append: first}}))
	equal(t, assemble(t, session).Messages, []json.RawMessage{user("a"), assistant("b"), user("c"), assistant("d")})
}

func TestAForkGoesItsOwnWay(t *testing.T) {
	session := open(t, compactd.Options{}, user("a"), assistant("b"))
	fork := must(session.Fork(t.Context(), compactd.ForkParams{Seq: compactd.Ptr(1)}))
	must(fork.Append(t.Context(), assistant("c")))
	equal(t, assemble(t, fork).Messages, []json.RawMessage{user("a"), assistant("c")})
	equal(t, assemble(t, session).Messages, []json.RawMessage{user("a"), assistant("b")})
}
