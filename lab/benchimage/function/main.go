// function runs in a pod. It fetches a function's inputs, and prints a line at the first answer and one with the result.
package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"fastiov/lab/internal/functions"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "function:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	if len(arguments) != 2 || functions.All[arguments[0]].Run == nil {
		return errors.New("usage: function thumbnail|compression|search|inference URL")
	}
	function := functions.All[arguments[0]]
	var inputs [][]byte
	for i, name := range function.Inputs {
		response, err := http.Get(arguments[1] + "/" + name)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK || response.ContentLength < 0 {
			return fmt.Errorf("%s: %s, with a length of %d", name, response.Status, response.ContentLength)
		}
		if i == 0 {
			fmt.Println("fetching")
		}
		inputs = append(inputs, make([]byte, response.ContentLength))
		if _, err := io.ReadFull(response.Body, inputs[i]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	result, err := function.Run(inputs)
	if err == nil {
		fmt.Println(result)
	}
	return err
}
