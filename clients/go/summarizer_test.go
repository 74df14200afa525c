package compactd_test

import (
	"context"
	"testing"
	"time"

	compactd "github.com/compactd/compactd/clients/go"
)

var everything = compactd.CompactParams{KeepRecentTokens: compactd.Ptr(0)}

func summarizer(before func(ctx context.Context, progress func()) error) compactd.Options {
	return compactd.Options{
		Summarizer: func(ctx context.Context, _ compactd.SummarizerParams, progress func()) (compactd.SummarizerResult, error) {
			return compactd.SummarizerResult{Text: scenario.Summary}, before(ctx, progress)
		},
	}
}

func await(t *testing.T, signal <-chan bool) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(10 * time.Second):
		t.Fatal("it did not happen")
	}
}

func TestADraftIsWrittenWhileTheHostIsIdle(t *testing.T) {
	server := spawn(t, summarizer(func(context.Context, func()) error { return nil }))
	session, ready := must(server.Open(t.Context(), small)), make(chan bool, 1)
	server.OnEvent(func(event compactd.SessionEvent) {
		if event.Type == compactd.SessionEventTypeDraftReady && must(session.Status(t.Context())).Compactions == 0 {
			ready <- true
		}
	})
	for p := assemble(t, session); p.Tokens.Total < p.Budget.Threshold*87/100; p = assemble(t, session) {
		must(session.Append(t.Context(), chat(1)...))
	}
	await(t, ready)
}

func TestProgressRenewsTheDeadline(t *testing.T) {
	server := spawn(t, summarizer(func(_ context.Context, progress func()) error {
		for range 15 {
			time.Sleep(100 * time.Millisecond)
			progress()
		}
		return nil
	}))
	params := small
	params.Settings = map[string]any{"compaction": map[string]int{"timeoutSeconds": 1}}
	session := must(server.Open(t.Context(), params))
	must(session.Append(t.Context(), chat(10)...))
	equal(t, must(session.Compact(t.Context(), everything)).SummarySource, compactd.SummarySourceModel)
}

func TestAProvidersFailureIsPassedOn(t *testing.T) {
	refuse := func(context.Context, func()) error { return &compactd.HTTPError{Status: 401, Body: "Bad key"} }
	session := open(t, summarizer(refuse), chat(10)...)
	_, err := session.Compact(t.Context(), everything)
	equal(t, as[*compactd.Error](t, err).Kind(), compactd.ErrorKindSummarizerFailed)
	equal(t, must(session.Status(t.Context())).LastFailure.Cause, compactd.FailureCauseAuthentication)
}

func TestACancelReachesTheSummarizer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	told := make(chan bool)
	session := open(t, summarizer(func(job context.Context, _ func()) error {
		cancel()
		<-job.Done()
		close(told)
		return nil
	}), chat(10)...)
	_, err := session.Compact(ctx, everything)
	equal(t, err, context.Canceled)
	await(t, told)
	equal(t, must(session.Status(t.Context())).Compactions, 0)
}

func TestTheHostPostsAReadyRequest(t *testing.T) {
	send := func(_ context.Context, params compactd.SummarizerSendParams, _ func()) (compactd.SummarizerSendResult, error) {
		contains(t, params.Request, `"model":"agent"`)
		return compactd.SummarizerSendResult{Status: 200, Body: completion(scenario.Summary)}, nil
	}
	session := open(t, compactd.Options{SummarizerSend: send}, chat(10)...)
	equal(t, must(session.Compact(t.Context(), everything)).SummarySource, compactd.SummarySourceModel)
}
