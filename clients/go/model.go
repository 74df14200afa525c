package compactd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const (
	// Room is made three times at most, so this leaves some attempts for waiting.
	usualAttempts = 6
	// A provider that asks for a longer wait gets the host's attention instead.
	longestWait = time.Minute
	// How long a reply may take to store, whatever became of the caller's context.
	storeTimeout = time.Minute
)

// Reply is what a model call gave.
type Reply struct {
	Messages []json.RawMessage
	// Usage is the provider's own usage object.
	Usage any
	// Model is the model that answered, if not the session's.
	Model string
	// Aborted says that the reply was cut short.
	Aborted bool
}

// ModelOptions tunes [Session.CallModel]. Every field is optional.
type ModelOptions struct {
	Assemble AssembleParams
	// Attempts is the most model calls to make. By default 6.
	Attempts int
	// With OnReset, advice to reset is followed, once. The session then has a new ID, for the callback to save.
	OnReset func(ResetResult)
}

// CallModel assembles a prompt, passes it to send, and stores the reply. If send fails, it follows the server's
// advice, or returns a [*ModelError]. A reply that could not be stored is returned with the error, never asked for again.
func (s *Session) CallModel(
	ctx context.Context, send func(context.Context, *Prompt) (*Reply, error), options ModelOptions,
) (*Reply, error) {
	maxOutputTokens, backoff := 0, time.Second
	for attempt := 1; ; attempt++ {
		prompt, err := s.Assemble(ctx, options.Assemble)
		if err != nil {
			return nil, err
		}
		prompt.MaxOutputTokens = maxOutputTokens
		reply, failure := send(ctx, prompt)
		if failure == nil {
			return reply, s.store(ctx, reply, prompt)
		}

		isLast := attempt >= cmp.Or(options.Attempts, usualAttempts)
		advice, err := s.ContextRecover(ctx, RecoverParams{Error: describe(failure)})
		if died := new(DiedError); errors.As(err, &died) && !isLast {
			continue
		} else if err != nil {
			return nil, errors.Join(err, failure)
		}
		wait := cmp.Or(time.Duration(advice.RetryAfterMs)*time.Millisecond, backoff)
		switch {
		case isLast:
			return nil, &ModelError{advice, failure}
		case advice.Action == RecoverActionRetry:
		case advice.Action == RecoverActionWait && wait <= longestWait:
			backoff = min(2*backoff, longestWait)
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return nil, errors.Join(ctx.Err(), failure)
			}
		case advice.Action == RecoverActionLowerMaxOutput:
			maxOutputTokens = advice.MaxOutputTokens
		case advice.Action == RecoverActionReset && options.OnReset != nil:
			result, err := s.Reset(ctx, ResetParams{})
			if err != nil {
				return nil, errors.Join(err, failure)
			}
			options.OnReset(result)
			options.OnReset = nil
		default:
			return nil, &ModelError{advice, failure}
		}
	}
}

func (s *Session) store(ctx context.Context, reply *Reply, prompt *Prompt) error {
	if reply == nil {
		return errors.New("the model call returned neither a reply nor an error")
	}
	// The reply is paid for, so it is stored even if the caller has given up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	_, err := s.AppendWith(ctx, AppendParams{
		Messages: reply.Messages, Usage: reply.Usage, Cursor: prompt.Cursor, Model: reply.Model, Aborted: &reply.Aborted,
	})
	if err != nil {
		return fmt.Errorf("storing the model's reply: %w", err)
	}
	return nil
}
