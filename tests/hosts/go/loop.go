// Package hosts is a tool loop on OpenAI's Chat API, as a Go program would write it. It knows nothing of compactd.
package hosts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

const tools = `[{"type": "function", "function": {"name": "read_page", "description": "Read one page.", "parameters":
	{"type": "object", "properties": {"task": {"type": "string"}, "page": {"type": "integer"}}}}}]`

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type agent struct {
	url    string
	client *http.Client
}

// ask runs the loop until the model answers, and returns the history with that answer last.
func (a agent) ask(history []message, text string) ([]message, error) {
	history = append(slices.Clone(history), message{Role: "user", Content: text})
	for {
		reply, err := a.complete(history)
		if err != nil {
			return nil, err
		}
		history = append(history, reply)
		if len(reply.ToolCalls) == 0 {
			return history, nil
		}
		for _, call := range reply.ToolCalls {
			page := call.Function.Arguments + strings.Repeat(" The river ran past the old mill and on to the sea.", 80)
			history = append(history, message{Role: "tool", ToolCallID: call.ID, Content: page})
		}
	}
}

func (a agent) complete(history []message) (message, error) {
	messages := append([]message{{Role: "system", Content: "You read pages for the user."}}, history...)
	body, err := json.Marshal(map[string]any{"model": "gpt-5", "messages": messages, "tools": json.RawMessage(tools)})
	if err != nil {
		return message{}, err
	}
	request, err := http.NewRequest(http.MethodPost, a.url+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	request.Header.Set("Authorization", "Bearer mock-key")
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return message{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return message{}, fmt.Errorf("%s: %s", response.Status, text)
	}
	var completion struct{ Choices [1]struct{ Message message } }
	err = json.NewDecoder(response.Body).Decode(&completion)
	return completion.Choices[0].Message, err
}
