package hosts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"

	compactd "github.com/compactd/compactd/clients/go"
)

const window = 16000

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
		t.Errorf("got %v, want %v", got, want)
	}
}

func startProvider(t *testing.T) (url string) {
	provider := exec.Command("python3", "../provider.py", fmt.Sprint("--window=", window))
	stdout := must(provider.StdoutPipe())
	check(provider.Start())
	t.Cleanup(func() { _, _ = provider.Process.Kill(), provider.Wait() })
	var port int
	must(fmt.Fscan(stdout, &port))
	return fmt.Sprint("http://127.0.0.1:", port)
}

// run is the loop behind the transport, and what the provider and the listeners have seen of it.
type run struct {
	agent
	t  *testing.T
	mu sync.Mutex
	// summaries holds the source of each compaction's summary.
	summaries []compactd.SummarySource
}

func start(t *testing.T, options compactd.TransportOptions) *run {
	config := filepath.Join(t.TempDir(), "config.json")
	check(os.WriteFile(config, []byte("{}"), 0o600))
	server := must(compactd.Spawn(t.Context(), compactd.Options{DB: ":memory:", Config: config}))
	t.Cleanup(func() { check(server.Close()) })

	r := &run{t: t}
	options.ContextWindow = window
	options.OnWarning = func(text string) { t.Log("warning:", text) }
	options.OnEvent = func(event compactd.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if event.Compacted {
			r.summaries = append(r.summaries, event.SummarySource)
		}
	}
	r.agent = agent{startProvider(t), server.HTTPClient(options)}
	return r
}

func (r *run) finish(history []message, task string, steps int, more string) []message {
	history = must(r.ask(history, fmt.Sprintf("TASK %s STEPS %d%s", task, steps, more)))
	equal(r.t, history[len(history)-1].Content, fmt.Sprintf("Finished %s after %d pages.", task, steps))
	return history
}

type record struct {
	Task, Error string
	Step        int
	Body        json.RawMessage
}

// requests also checks how many of them the provider has refused.
func (r *run) requests(refused int) (records []record) {
	response := must(http.Get(r.url + "/mock/requests"))
	defer response.Body.Close()
	check(json.NewDecoder(response.Body).Decode(&records))
	var refusals []string
	for _, record := range records {
		if record.Error != "" {
			refusals = append(refusals, record.Error)
		}
	}
	if len(refusals) != refused {
		r.t.Errorf("got the refusals %q, want %d", refusals, refused)
	}
	return records
}

func stepsOf(records []record, task string) (steps []int) {
	for _, record := range records {
		if record.Task == task {
			steps = append(steps, record.Step)
		}
	}
	return steps
}

func upTo(last int) (numbers []int) {
	for index := range last {
		numbers = append(numbers, index+1)
	}
	return numbers
}

func TestTheLoopOverflowsWithoutTheTransport(t *testing.T) {
	_, err := agent{startProvider(t), http.DefaultClient}.ask(nil, "TASK alder STEPS 50")
	equal(t, strings.Contains(fmt.Sprint(err), "maximum context length"), true)
}

func TestAToolLoopOfThreeWindowsSpendsNothingOnSummaries(t *testing.T) {
	r := start(t, compactd.TransportOptions{})
	r.finish(nil, "alder", 50, "")
	seen := r.requests(0)
	equal(t, stepsOf(seen, "alder"), upTo(51))
	equal(t, len(seen), 51)
	equal(t, len(r.summaries) > 0 && len(r.summaries) <= 10, true)
}

func TestTheModelIsLentForSummaries(t *testing.T) {
	r := start(t, compactd.TransportOptions{Summarize: true})
	r.finish(nil, "alder", 30, "")
	seen := r.requests(0)
	equal(t, stepsOf(seen, "alder"), upTo(31))
	equal(t, strings.Contains(string(seen[len(seen)-1].Body), "The pages were read in order"), true)
	for _, source := range r.summaries {
		equal(t, source, compactd.SummarySourceModel)
	}
}

func TestParallelSubagentsAreKeptApart(t *testing.T) {
	r, subagents := start(t, compactd.TransportOptions{}), []string{"birch", "cedar", "elm"}
	parent := r.finish(nil, "alder", 18, "")
	var group sync.WaitGroup
	for _, task := range subagents {
		group.Add(1)
		go func() {
			defer group.Done()
			r.finish(parent, task, 18, "")
		}()
	}
	group.Wait()
	r.finish(parent, "fir", 1, "")
	seen, names := r.requests(0), regexp.MustCompile(`\b(birch|cedar|elm)\b`)
	for _, task := range subagents {
		equal(t, stepsOf(seen, task), upTo(19))
	}
	for _, record := range seen {
		for _, name := range names.FindAllString(string(record.Body), -1) {
			equal(t, name, record.Task)
		}
	}
}

func TestARegenerateHasNeitherTheDiscardedAnswerNorASecondSummary(t *testing.T) {
	r := start(t, compactd.TransportOptions{})
	history := r.finish(nil, "alder", 18, "")
	r.finish(history, "birch", 1, "")
	before, summaries := len(r.requests(0)), len(r.summaries)
	r.finish(history, "birch", 1, "")
	again := r.requests(0)[before:]
	equal(t, stepsOf(again, "birch"), upTo(2))
	for _, record := range again {
		equal(t, strings.Contains(string(record.Body), "Finished birch"), false)
	}
	equal(t, summaries > 0 && len(r.summaries) == summaries, true)
}

func TestTheLoopNeverSeesAnOverflow(t *testing.T) {
	r := start(t, compactd.TransportOptions{})
	r.finish(nil, "alder", 10, " OVERFLOW 9")
	equal(t, stepsOf(r.requests(1), "alder"), append(upTo(9), 9, 10, 11))
}
