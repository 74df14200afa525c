package compactd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// How long a reply may take to store, whatever became of the caller's context.
const storeTimeout = time.Minute

// Reply is what a model call gave.
type Reply struct {
	// Messages may be empty, and nothing is stored then. [Messages] makes them from an SDK's own values.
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
	// MaxWait is the longest wait between two calls. By default a minute. With zero, only an overflow is tried again.
	MaxWait *time.Duration
	// With OnReset, advice to reset is followed, once. The session then has a new ID, for the callback to save.
	OnReset func(ResetResult)
}

func (o ModelOptions) retries() *Retries {
	retries := &Retries{MayReset: Ptr(o.OnReset != nil)}
	if o.Attempts > 0 {
		retries.MaxAttempts = &o.Attempts
	}
	if o.MaxWait != nil {
		retries.MaxWaitMs = Ptr(o.MaxWait.Milliseconds())
	}
	return retries
}

// CallModel assembles a prompt, passes it to send, and stores the reply. If send fails, it follows the server's
// advice, or returns a [*ModelError]. An error that is not the provider's is returned as it is. A reply that could not
// be stored is returned with the error, never asked for again.
func (s *Session) CallModel(
	ctx context.Context, send func(context.Context, *Prompt) (*Reply, error), options ModelOptions,
) (*Reply, error) {
	maxOutputTokens, model, retries := 0, options.Assemble.Model, options.retries()
	for {
		prompt, err := s.Assemble(ctx, options.Assemble)
		if err != nil {
			return nil, err
		}
		// A later attempt must not store these again, least of all in the session that follows a reset.
		options.Assemble.Append, options.Assemble.Sync = nil, nil
		prompt.MaxOutputTokens = maxOutputTokens
		reply, failure := send(ctx, prompt)
		if failure == nil {
			return reply, s.store(ctx, reply, prompt, model)
		}

		advice, err := s.ContextRecover(ctx, RecoverParams{Error: describe(failure), Model: model, Retries: retries})
		if err != nil {
			return nil, errors.Join(err, failure)
		}
		switch advice.Next.Step {
		case NextStepRethrow:
			return nil, failure
		case NextStepGiveUp:
			return nil, &ModelError{advice, failure}
		}
		retries.State = advice.Next.State
		maxOutputTokens = cmp.Or(advice.MaxOutputTokens, maxOutputTokens)
		select {
		case <-time.After(time.Duration(advice.Next.WaitMs) * time.Millisecond):
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), failure)
		}
		if advice.Next.Step == NextStepReset {
			result, err := s.Reset(ctx, ResetParams{})
			if err != nil {
				return nil, errors.Join(err, failure)
			}
			options.OnReset(result)
		}
	}
}

func (s *Session) store(ctx context.Context, reply *Reply, prompt *Prompt, model string) error {
	if reply == nil {
		return errors.New("the model call returned neither a reply nor an error")
	}
	if len(reply.Messages) == 0 {
		return nil
	}
	// The reply is paid for, so it is stored even if the caller has given up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	_, err := s.AppendWith(ctx, AppendParams{
		Messages: reply.Messages, Usage: reply.Usage, Cursor: prompt.Cursor,
		Model: cmp.Or(reply.Model, model), Aborted: &reply.Aborted,
	})
	if err != nil {
		return fmt.Errorf("storing the model's reply: %w", err)
	}
	return nil
}
