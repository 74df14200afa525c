// A long chat in a small window. A scripted model stands in for a real one, so this needs no key or network.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	compactd "github.com/compactd/compactd/clients/go"
)

func main() {
	if err := chat(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "compactd")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	server, err := compactd.Spawn(ctx, compactd.Options{DB: filepath.Join(folder, "chat.db")})
	if err != nil {
		return err
	}
	defer server.Close()

	session, err := server.Open(ctx, compactd.OpenParams{
		Format: compactd.FormatOpenAIChat, Model: "example/scripted", ContextWindow: compactd.Set(8000), System: "Be brief.",
	})
	if err != nil {
		return err
	}
	for number := 1; number <= 40; number++ {
		question := message("user", fmt.Sprintf("Tell me about ticket T-%d.", number))
		turn := compactd.AssembleParams{Append: &compactd.Addition{Messages: []json.RawMessage{question}}}
		if _, err := session.CallModel(ctx, model, compactd.ModelOptions{Assemble: turn}); err != nil {
			return err
		}
	}
	status, err := session.Status(ctx)
	fmt.Println(status.Text)
	return err
}

// A real one posts prompt.Body(map[string]any{"model": "gpt-5"}), and returns a *compactd.HTTPError if that fails.
func model(_ context.Context, prompt *compactd.Prompt) (*compactd.Reply, error) {
	for _, event := range prompt.Events {
		fmt.Printf("%s: %d -> %d tokens\n", event.Type, event.TokensBefore, event.TokensAfter)
	}
	reply := message("assistant", "Noted. "+strings.Repeat("Here is a long explanation. ", 40))
	return &compactd.Reply{Messages: []json.RawMessage{reply}}, nil
}

func message(role, text string) json.RawMessage {
	raw, _ := json.Marshal(map[string]string{"role": role, "content": text})
	return raw
}
