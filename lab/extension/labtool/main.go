// labtool runs on a node, and does what is too slow or too fine-grained to do with crictl over SSH.
//
//	labtool burst               starts the pods of the burst.Request on its input, and prints their samples
//	labtool remove              stops and removes every pod of the namespace fastiov-lab
//	labtool open VF...          opens and closes VFs through VFIO, all at once
//	labtool drive VF STEP...    opens a VF through VFIO, and uses or resets it
//	labtool frames LINK [MAC]   counts the frames that a network function returns, or offers it some
//	labtool mark TEXT           leaves the text all over the free huge pages
//	labtool cookies PID         prints the core scheduling cookie of each thread of a process
//	labtool fault STAGE VICTIM  breaks a pod's start as a stage ends, checks the report, and removes the pod;
//	                            with "mdev" after that, the pod drives the sample mediated device
//	labtool soak PODS PLACES    has pods come and go while processes are killed, and prints the figures
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/lab/internal/burst"
)

func main() {
	if filepath.Base(os.Args[0]) == "multinet" {
		serveAsMultinet()
		return
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "labtool:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Hour)
	defer cancel()
	conn, err := grpc.NewClient("unix:///run/containerd/containerd.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	runtime := cri.NewRuntimeServiceClient(conn)

	words := slices.Concat(arguments, make([]string, 4))
	switch words[0] {
	case "burst":
		var request burst.Request
		if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
			return fmt.Errorf("reading the request: %w", err)
		}
		samples, err := startPods(ctx, runtime, request)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(samples)
	case "remove":
		return errors.Join(removePods(ctx, runtime, func(string) bool { return true }), os.RemoveAll(logFolder))
	case "mark":
		return markFreePages(words[1])
	case "cookies":
		return printCookies(words[1])
	case "fault":
		outcome, err := breakStart(ctx, runtime, words[1], words[2], words[3] == "mdev")
		fmt.Println(outcome)
		return err
	case "soak":
		figures, err := soak(ctx, runtime, words[1], words[2])
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(figures))
	case "drive":
		return driveVF(words[1], arguments[min(2, len(arguments)):])
	case "frames":
		return exchangeFrames(ctx, words[1], words[2])
	case "open":
		return openVFs(arguments[1:])
	}
	return errors.New("usage: labtool burst | remove | open VF... | drive VF STEP... | frames LINK [MAC] | mark TEXT | cookies PID | fault STAGE VICTIM | soak PODS PLACES")
}
