package compactd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
)

// Summarizer writes a summary with the host's model. It may be called at any time, each call on its own goroutine.
// The context ends once the answer is no longer wanted. Call progress as output arrives, to renew the deadline.
type Summarizer func(ctx context.Context, params SummarizerParams, progress func()) (SummarizerResult, error)

// Sender posts a ready body to the provider of the session's model, with the host's credentials, and returns the
// response whatever its status. It is called as a [Summarizer] is.
type Sender func(ctx context.Context, params SummarizerSendParams, progress func()) (SummarizerSendResult, error)

// handler answers one method that the sidecar calls.
type handler func(ctx context.Context, params json.RawMessage, progress func()) (any, error)

func handlerOf[Params, Result any](answer func(context.Context, Params, func()) (Result, error)) handler {
	return func(ctx context.Context, raw json.RawMessage, progress func()) (any, error) {
		var params Params
		if err := json.Unmarshal(raw, &params); err != nil {
			return nil, err
		}
		return answer(ctx, params, progress)
	}
}

func (s *Server) handlers() map[string]handler {
	handlers := map[string]handler{"summarizer.send": handlerOf(s.sendForSummarizer)}
	if s.options.Summarizer != nil {
		handlers["summarizer.complete"] = handlerOf(s.options.Summarizer)
	}
	return handlers
}

// lend returns a summarizerId, under which the sender answers until it is taken back.
func (s *Server) lend(sender Sender) (id string, takeBack func()) {
	id = rand.Text()
	s.lent.Store(id, sender)
	return id, func() { s.lent.Delete(id) }
}

func (s *Server) sendForSummarizer(
	ctx context.Context, params SummarizerSendParams, progress func(),
) (SummarizerSendResult, error) {
	if params.SummarizerID == "" && s.options.SummarizerSend != nil {
		return s.options.SummarizerSend(ctx, params, progress)
	}
	if sender, isLent := s.lent.Load(params.SummarizerID); isLent {
		return sender.(Sender)(ctx, params, progress)
	}
	return SummarizerSendResult{}, errors.New("the request that lent its model has ended")
}
