// The program that clients/bench.py times.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	compactd "github.com/compactd/compactd/clients/go"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	clientStore, bareStore, config, turns, text := os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5]
	question := []json.RawMessage{fmt.Appendf(nil, `{"role":"user","content":%q}`, text)}
	answer := []json.RawMessage{fmt.Appendf(nil, `{"role":"assistant","content":%q}`, text)}
	usage := func(tokens compactd.Tokens) any { return map[string]int{"prompt_tokens": tokens.Total} }

	ctx := context.Background()
	server := must(compactd.Spawn(ctx, compactd.Options{DB: clientStore, Config: config}))
	defer server.Close()
	session := must(server.Open(ctx, compactd.OpenParams{SessionID: "bench"}))
	model := func(_ context.Context, prompt *compactd.Prompt) (*compactd.Reply, error) {
		return &compactd.Reply{Messages: answer, Usage: usage(prompt.Tokens)}, nil
	}

	bare := exec.Command(os.Getenv("COMPACTD"), "serve", "--db", bareStore, "--config", config)
	stdin, stdout := must(bare.StdinPipe()), bufio.NewReaderSize(must(bare.StdoutPipe()), 64<<10)
	must(0, bare.Start())
	defer bare.Wait()
	defer stdin.Close()
	encoder := json.NewEncoder(stdin)
	call := func(method string, params any) compactd.AssembleResult {
		must(0, encoder.Encode(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
		var response struct {
			ID     int
			Result *compactd.AssembleResult
		}
		for response.ID == 0 {
			must(0, json.Unmarshal(must(stdout.ReadBytes('\n')), &response))
		}
		return *response.Result
	}

	var messages []json.RawMessage
	cursor, times := "", map[string][]int64{}
	for turn := range must(strconv.Atoi(turns)) {
		start := time.Now()
		must(session.Append(ctx, question...))
		must(session.CallModel(ctx, model, compactd.ModelOptions{}))
		times["client"] = append(times["client"], time.Since(start).Microseconds())

		start = time.Now()
		call("session.append", compactd.AppendParams{SessionID: "bench", Messages: question, Key: fmt.Sprint("q", turn)})
		delta := call("context.assemble", compactd.AssembleParams{SessionID: "bench", Since: cursor})
		messages, cursor = append(messages[:delta.Keep], delta.Messages...), delta.Cursor
		call("session.append", compactd.AppendParams{
			SessionID: "bench", Messages: answer, Key: fmt.Sprint("a", turn), Usage: usage(delta.Tokens), Cursor: cursor,
		})
		times["bare"] = append(times["bare"], time.Since(start).Microseconds())
	}
	must(0, json.NewEncoder(os.Stdout).Encode(times))
}
