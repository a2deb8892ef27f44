package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

const (
	modelURL    = "https://huggingface.co/microsoft/resnet-50/resolve/main/model.safetensors"
	modelSHA256 = "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e"
	// mostModelBytes is twice the model's size.
	mostModelBytes = 200 << 20
)

// readModel returns the file at path or, if that is empty, the published weights, which it keeps in the build's cache.
func readModel(ctx context.Context, path string) ([]byte, error) {
	if path != "" {
		return os.ReadFile(path)
	}
	isPublished := func(model []byte) bool { return fmt.Sprintf("%x", sha256.Sum256(model)) == modelSHA256 }
	kept := filepath.Join(cmp.Or(os.Getenv("FASTIOV_CACHE"), "out"), "resnet-50.safetensors")
	if model, _ := os.ReadFile(kept); isPublished(model) {
		return model, nil
	}
	fmt.Println("Fetching", modelURL)
	model, err := download(ctx, modelURL)
	if err == nil && !isPublished(model) {
		err = errors.New("its SHA-256 is not " + modelSHA256)
	}
	if err != nil {
		return nil, fmt.Errorf("fetching the model, of which --model can name a copy: %w", err)
	}
	return model, os.WriteFile(kept, model, 0o644)
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, mostModelBytes))
}
