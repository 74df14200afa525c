// The program that benches/wrappers.py times. tests/hosts/README.md describes its arguments and its output.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"time"

	compactd "github.com/compactd/compactd/clients/go"
)

func main() {
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(url string, files []string) error {
	folder, err := os.MkdirTemp("", "compactd")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	server, err := compactd.Spawn(context.Background(), compactd.Options{DB: filepath.Join(folder, "store.db")})
	if err != nil {
		return err
	}
	defer server.Close()

	clients := map[string]*http.Client{
		"direct":  http.DefaultClient,
		"wrapped": server.HTTPClient(compactd.TransportOptions{Provider: "openai"}),
	}
	times := map[string][]float64{}
	for _, file := range files {
		body, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for _, side := range []string{"direct", "wrapped"} {
			start := time.Now()
			if err := post(clients[side], url, body); err != nil {
				return err
			}
			times[side] = append(times[side], time.Since(start).Seconds()*1000)
		}
	}
	return json.NewEncoder(os.Stdout).Encode(times)
}

func post(client *http.Client, url string, body []byte) error {
	response, err := client.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
