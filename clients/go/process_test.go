package compactd_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	compactd "github.com/compactd/compactd/clients/go"
)

func kill(server *compactd.Server) { check(must(os.FindProcess(server.PID())).Kill()) }

func TestAMissingBinarySaysWhereItLooked(t *testing.T) {
	t.Setenv("COMPACTD", "")
	t.Setenv("PATH", "/nowhere")
	_, err := compactd.Spawn(t.Context(), compactd.Options{})
	equal(t, errors.Is(err, compactd.ErrNotFound), true)
	contains(t, err, "/nowhere")
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	options, _ := faulty(t, "version")
	_, err := compactd.Spawn(t.Context(), inFolder(t, options))
	equal(t, errors.Is(err, compactd.ErrProtocol), true)
}

func TestABadConfigIsExplained(t *testing.T) {
	options := inFolder(t, compactd.Options{})
	check(os.WriteFile(options.Config, []byte("{oops"), 0o600))
	_, err := compactd.Spawn(t.Context(), options)
	contains(t, as[*compactd.DiedError](t, err).Stderr, "config.json5")
}

func TestAnAppendWhoseAnswerWasLostIsStoredOnce(t *testing.T) {
	options, calls := faulty(t, "lose:session.append")
	equal(t, must(open(t, options, user("a")).Status(t.Context())).Messages, 1)
	contains(t, calls(), "session.append\ninitialize\nsession.append")
}

func TestAnUnsafeCallIsNotRepeated(t *testing.T) {
	options, calls := faulty(t, "lose:session.reset")
	_, err := open(t, options, user("a")).Reset(t.Context(), compactd.ResetParams{})
	equal(t, as[*compactd.DiedError](t, err).WasSent, true)
	equal(t, strings.Count(calls(), "session.reset"), 1)
}

func TestACrashLoopEndsWithTheSidecarsWords(t *testing.T) {
	options, calls := faulty(t, "crash:context.assemble")
	session := open(t, options, user("a"))
	_, err := session.Assemble(t.Context(), compactd.AssembleParams{})
	contains(t, err, "last words")
	equal(t, strings.Count(calls(), "context.assemble"), 3)
	equal(t, must(session.Status(t.Context())).Messages, 1)
}

func TestAStuckSidecarHoldsUpNeitherACallNorClose(t *testing.T) {
	server := spawn(t, compactd.Options{})
	session, pid := must(server.Open(t.Context(), small)), server.PID()
	check(syscall.Kill(pid, syscall.SIGSTOP))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := session.Append(ctx, user(strings.Repeat("more than a pipe holds ", 20_000)))
	equal(t, err, context.DeadlineExceeded)
	check(server.Close())
	equal[error](t, syscall.Kill(pid, 0), syscall.ESRCH)
	_, err = session.Status(t.Context())
	equal(t, err, compactd.ErrClosed)
}
